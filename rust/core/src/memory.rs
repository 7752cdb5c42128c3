//! Hints to the processor's caches.

/// Asks the processor to fetch `length` bytes that are needed soon. It is only a hint.
#[inline(always)]
pub fn prefetch(start: *const u8, length: usize) {
    for line in (0..length)
        .step_by(64)
        .map(|offset| start.wrapping_add(offset))
    {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
        }
        let _ = line;
    }
}
