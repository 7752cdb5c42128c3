//! Parallel loops that can be interrupted and that survive a `fork`.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

struct Pool {
    process: u32,
    threads: ThreadPool,
}

/// The number of threads that kernels use: as set, else `EXOSIFT_THREADS`, else every core.
pub fn threads() -> usize {
    if THREADS.load(Ordering::Relaxed) == 0 {
        let requested = std::env::var("EXOSIFT_THREADS").ok();
        let requested = requested.and_then(|text| text.parse().ok());
        set_threads(
            requested
                .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
        );
    }
    THREADS.load(Ordering::Relaxed)
}

/// Sets the number of threads for later kernel calls.
pub fn set_threads(count: usize) {
    THREADS.store(count.max(1), Ordering::Relaxed);
}

/// A pool of this process with at least `size` threads.
///
/// A forked child inherits the pool but not its threads, and would hang on dropping it, so
/// replaced pools are leaked. There is no lock, which a fork could leave held.
fn pool(size: usize) -> Result<&'static ThreadPool> {
    let process = std::process::id();
    // SAFETY: the pointer is null or comes from `Box::leak`, and is never freed.
    if let Some(pool) = unsafe { POOL.load(Ordering::Acquire).as_ref() }
        && pool.process == process
        && pool.threads.current_num_threads() >= size
    {
        return Ok(&pool.threads);
    }
    let threads = ThreadPoolBuilder::new().num_threads(size).build()?;
    let pool: &'static Pool = Box::leak(Box::new(Pool { process, threads }));
    POOL.store(std::ptr::from_ref(pool).cast_mut(), Ordering::Release);
    Ok(&pool.threads)
}

/// Runs the parallel loops of one kernel call.
///
/// Results do not depend on the thread count as long as the split into items does not.
pub struct Workers<'a> {
    interrupted: &'a dyn Fn() -> bool,
    last_poll: std::cell::Cell<Instant>,
}

impl Default for Workers<'_> {
    fn default() -> Self {
        Self::new(&|| false)
    }
}

impl<'a> Workers<'a> {
    /// `interrupted` is asked between items, on the calling thread, a few times a second.
    pub fn new(interrupted: &'a dyn Fn() -> bool) -> Self {
        Self {
            interrupted,
            last_poll: Instant::now().into(),
        }
    }

    /// Calls `work` on every item. An item should take between 20 µs and 200 ms.
    pub fn each<I>(&self, items: I, work: impl Fn(I::Item) + Sync) -> Result<()>
    where
        I: Iterator + Send,
    {
        self.each_with(items, || (), |(), item| work(item))
    }

    /// As [`Self::each`], with scratch space that each thread makes once.
    pub fn each_with<I, S>(
        &self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, I::Item) + Sync,
    ) -> Result<()>
    where
        I: Iterator + Send,
    {
        let most_items = items.size_hint().1.unwrap_or(usize::MAX);
        let helpers = threads().min(most_items).saturating_sub(1);
        let queue = Mutex::new(items);
        let stopped = AtomicBool::new(false);
        let drain = |after_item: &dyn Fn()| {
            let mut space = None;
            while !stopped.load(Ordering::Relaxed) {
                let next = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
                let Some(item) = next else { break };
                work(space.get_or_insert_with(&scratch), item);
                after_item();
            }
        };
        let poll = || {
            if self.last_poll.get().elapsed() > POLL_INTERVAL {
                stopped.fetch_or((self.interrupted)(), Ordering::Relaxed);
                self.last_poll.set(Instant::now());
            }
        };
        if helpers == 0 {
            drain(&poll);
        } else {
            // The caller works too, so a short loop does not wait for a thread to wake.
            pool(threads() - 1)?.in_place_scope(|scope| {
                for _ in 0..helpers {
                    scope.spawn(|_| drain(&|| ()));
                }
                drain(&poll);
            });
        }
        if stopped.into_inner() {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// The results of `work` on every item, in the items' order.
    pub fn map<I, T>(&self, items: I, work: impl Fn(I::Item) -> T + Sync) -> Result<Vec<T>>
    where
        I: ExactSizeIterator + Send,
        T: Send,
    {
        let mut results: Vec<Option<T>> = (0..items.len()).map(|_| None).collect();
        self.each(items.zip(&mut results), |(item, slot)| {
            *slot = Some(work(item));
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_keeps_the_order() {
        let squares = Workers::default().map(0..1000_usize, |i| i * i).unwrap();
        assert!(squares.iter().enumerate().all(|(i, &s)| s == i * i));
    }

    #[test]
    fn an_interrupt_ends_an_endless_loop() {
        let result = Workers::new(&|| true).each(0_u64.., |_| ());
        assert!(matches!(result, Err(Error::Interrupted)));
    }
}
