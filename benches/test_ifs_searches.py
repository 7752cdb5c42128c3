"""Whole planet searches and the steps around them, through Python and through the command."""

import numpy as np
import pytest
from astropy.io import fits, votable
from astropy.table import Table
from exosift import ifs, irac, set_threads, threads
from exosift.ifs import synthetic
from scipy import ndimage
from scipy.interpolate import CubicSpline

from benches.batch_scale import write_planet
from benches.processes import exosift, python
from tests.reference import ifs as reference
from tests.reference import stcm_recipe, vip

pytestmark = pytest.mark.filterwarnings("ignore")
PLANET = ifs.Companion(14, 60, 4e-4)
TEMPLATE = synthetic.template()
VELOCITIES = np.linspace(-150, 150, 31)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The paper's size of sequence, and a model as long as those of a grid."""
    folder = tmp_path_factory.mktemp("search")
    ifs.simulate([PLANET], exposures=83).write(folder / "cube.fits")
    ifs.simulate([PLANET], exposures=3, channels=1665, size=31).write(folder / "small.fits")
    wavelength = np.geomspace(0.5, 5, 380_000)
    model = Table({"wavelength_um": wavelength, "flux": TEMPLATE.on_grid(wavelength)})
    votable.writeto(model, str(folder / "model.xml"))
    yield folder
    (folder / "cube.fits").unlink()


@pytest.fixture(scope="module")
def full(folder):
    return ifs.read(folder / "cube.fits")


def label(obs):
    return " × ".join(map(str, obs.shape))


@pytest.mark.parametrize("shape", [None, (1, 2000, 61), (10, 1665, 31), (1, 3700, 320)], ids=str)
def test_matched(race, full, shape):
    obs = full
    if shape:
        obs = ifs.simulate(exposures=shape[0], channels=shape[1], size=shape[2]).observation
    race(
        f"`detect`, {label(obs)}",
        lambda: ifs.detect(obs, TEMPLATE),
        {"NumPy, the scores alone": lambda: reference.matched_scores(obs, TEMPLATE, VELOCITIES)},
    )


def test_bank(race, full):
    bank = [ifs.Template(TEMPLATE.wavelength * (1 + 2e-3 * i), TEMPLATE.flux) for i in range(20)]
    race(
        "`detect`, a bank of 20 templates",
        lambda: ifs.detect(full, bank),
        {"exosift, one at a time": lambda: ifs.detect(full, TEMPLATE)},
        repeats=20,
    )


@pytest.mark.parametrize("name", ["detect", "cross_correlate"])
def test_threads(race, full, name):
    usual = threads()

    def on(count):
        set_threads(count)
        getattr(ifs, name)(full, TEMPLATE)
        set_threads(usual)

    race(f"`{name}`, two threads", lambda: on(2), {"exosift, one thread": lambda: on(1)})


@pytest.mark.parametrize(
    ("method", "name", "size"),
    [
        ("stcm", "cube.fits", "2.47 GB with hot pixels"),
        ("matched", "cube.fits", "2.47 GB with hot pixels"),
        ("matched", "small.fits", "3 × 1665 × 31 × 31"),
    ],
)
def test_detect_command(race, folder, method, name, size):
    cube, model = folder / name, folder / "model.xml"
    race(
        f"`exosift detect --method {method}`, {size}",
        exosift("detect", cube, "--template", model, "--method", method, "--out", folder),
        {"STCM in SciPy and VIP": python("-m", "tests.reference.stcm_recipe", cube, model)},
    )


def test_snr(race, full):
    obs = full.take(slice(None, None, 12))

    def recipe():
        aperture, frames = reference.star_aperture(obs), []
        for cube, angle in zip(obs.cube[:, obs.channels], obs.angles, strict=True):
            filtered = reference.high_pass(obs, cube / np.tensordot(cube, aperture)[:, None, None])
            frames.append(
                vip.cube_derotate(filtered, np.full(len(filtered), angle), imlib="opencv")
            )
        model = reference.high_pass(obs, reference.template_spectra(obs, TEMPLATE, [0]))[:, 0]
        return vip.snrmap(np.tensordot(model, np.median(frames, axis=0), 1), 4.8, verbose=False)

    race(
        f'`detect`, "snr", {label(obs)}',
        lambda: ifs.detect(obs, TEMPLATE, "snr"),
        {"SciPy and VIP": recipe},
    )


def test_adi(race, full):
    cube = np.array([full.exposures[index][1000] for index in range(83)], np.float32)
    obs = ifs.Observation(cube, angles=full.angles, fwhm=4.8)

    def recipe():
        frame = vip.pca(cube, obs.angles, ncomp=10, imlib="opencv", verbose=False)
        return vip.snrmap(frame, 4.8, verbose=False)

    race(
        '`detect`, "adi", 83 × 61 × 61',
        lambda: ifs.detect(obs, method="adi", components=10),
        {"VIP": recipe},
    )


@pytest.mark.parametrize("as_command", [False, True])
@pytest.mark.parametrize(("name", "injections"), [("mroc", 360), ("contrast_curve", 60)])
def test_scoring(race, full, folder, name, injections, as_command):
    work, ours = name, lambda: getattr(ifs, name)(full, TEMPLATE)
    if as_command:
        work = f"exosift {name.replace('_', '-')}"
        arguments = (folder / "cube.fits", "--template", folder / "model.xml", "--out", folder)
        ours = python("-m", *work.split(), *arguments)
    race(
        f"`{work}`, {injections} injections",
        ours,
        {"SciPy and VIP, a map for each": lambda: stcm_recipe.stcm(full.take(slice(10)), TEMPLATE)},
        repeats=injections * 83 / 10,
    )


def test_read_template(race, folder):
    path = folder / "model.xml"
    race(
        "`Template.read`, a VOTable of 380,000 rows",
        lambda: ifs.Template.read(path),
        {"astropy": lambda: votable.parse_single_table(path).array},
    )


def test_sample(race):
    wavelength, shifts = np.linspace(1.45, 2.45, 2000), np.log1p(VELOCITIES / 299_792.458)

    def with_scipy():
        near = (TEMPLATE.wavelength > 1.44) & (TEMPLATE.wavelength < 2.46)
        logarithm = np.log(TEMPLATE.wavelength[near])
        sigma = 1 / (2.355 * 2000 * (logarithm[1] - logarithm[0]))
        spline = CubicSpline(logarithm, ndimage.gaussian_filter1d(TEMPLATE.flux[near], sigma))
        return spline(np.log(wavelength) - shifts[:, None])

    race(
        "`Template.sample`, 31 velocities of 2,000 channels",
        lambda: TEMPLATE.sample(wavelength, 2000, VELOCITIES),
        {"SciPy": with_scipy},
    )


def test_read_cubes(race, tmp_path):
    ifs.simulate(exposures=12).write(tmp_path)

    def with_astropy():
        return np.array([fits.getdata(path) for path in sorted(tmp_path.iterdir())])

    race(
        "`ifs.read`, 12 cubes", lambda: ifs.read(tmp_path), {"astropy, loading them": with_astropy}
    )


@pytest.fixture(scope="module")
def raw():
    return ifs.simulate(exposures=2, size=64, pipeline=True).observation


def test_repair(race, full):
    obs = full.take(slice(4))
    race(
        f"`repair`, {label(obs)}",
        lambda: ifs.repair(obs).cube,
        {"NumPy": lambda: [reference.repaired(obs, index) for index in range(4)]},
    )


def vip_centers(cube):
    return [
        vip.fit_2dgaussian(frame, crop=True, cent=(32, 32), debug=False, full_output=False)
        for frame in np.nan_to_num(cube)
    ]


def test_measure_star(race, raw):
    race(
        "`measure_star`, each of 4,000 images",
        lambda: ifs.measure_star(raw, smooth=False),
        {"VIP": lambda: vip_centers(raw.exposures[0][:100])},
        repeats=40,
    )


def test_prepare(race, raw):
    def recipe():
        cube = np.nan_to_num(raw.exposures[0])
        smooth = ndimage.median_filter(cube, (5, 1, 1))
        cube = np.where(abs(cube - smooth) > 5 * np.sqrt(abs(smooth) + 25), smooth, cube)
        y, x = np.median(vip_centers(cube[::83]), axis=0)
        return vip.cube_shift(cube, 32 - y, 32 - x, imlib="opencv")

    race(
        f"`prepare`, {label(raw)}",
        lambda: ifs.prepare(raw).cube,
        {"SciPy and VIP": recipe},
        repeats=2,
    )


def test_inject(race, full):
    obs = full.take(slice(4))

    def with_vip():
        aperture, spectrum = reference.star_aperture(obs), TEMPLATE.sample(obs.wavelength, 2000)[0]
        for cube in obs.cube:
            star = np.tensordot(cube, aperture)
            flux = (1e-3 * spectrum * star.sum() / (spectrum @ star)).astype(np.float32)
            cube += flux[:, None, None] * vip.cube_shift(cube, 7.3, -12.1, imlib="opencv")

    race(
        f"`inject`, {label(obs)}",
        lambda: ifs.inject(obs, TEMPLATE, PLANET).cube,
        {"NumPy and VIP": with_vip},
    )


def test_simulate(race):
    light, random = ifs.simulate().light(0), np.random.default_rng(0)
    race(
        "`ifs.simulate`, 8 exposures",
        lambda: ifs.simulate(exposures=8).observation,
        {
            "NumPy, the noise alone": lambda: (
                random.poisson(abs(light)) + random.normal(0, 5, light.shape)
            )
        },
        repeats=8,
    )


def test_demo(race, tmp_path, folder):
    ifs.simulate([PLANET]).write(cube := tmp_path / "cube.fits")
    irac.simulate().write(bcds := tmp_path / "bcd")
    scripts = [
        python("-m", "tests.reference.stcm_recipe", cube, folder / "model.xml"),
        python("-m", "tests.reference.eclipse_recipe", bcds, write_planet(tmp_path), tmp_path),
    ]
    race(
        "`exosift demo`",
        exosift("demo", "--out", tmp_path),
        {"The two plain scripts, with no simulation": lambda: [script() for script in scripts]},
    )


def test_help(race):
    race(
        "`exosift --help`",
        exosift("--help"),
        {"Importing VIP's metrics": python("-c", "import vip_hci.metrics")},
    )
