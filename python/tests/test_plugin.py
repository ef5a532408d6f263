"""The pytest plugin and start-up, each in processes of their own. The suites here use HIP without torch, for speed."""

import sys
from pathlib import Path

import pytest
from processes import run

CONFTEST = f"""
import ctypes, os, pytest

hip = ctypes.CDLL("libamdhip64.so")
properties = ctypes.create_string_buffer(1472)
assert hip.hipGetDevicePropertiesR0600(properties, 0) == 0

def pytest_addoption(parser):
    parser.addoption("--own")

@pytest.fixture
def gpu():
    return properties.raw[1160:1166].decode()

@pytest.fixture
def scale():
    '''Launches, and does not wait.'''
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    path = b"{Path(__file__).parents[2] / "fixtures/small-v5.hsaco"}"
    assert hip.hipModuleLoad(ctypes.byref(module), path) == 0
    assert hip.hipModuleGetFunction(ctypes.byref(function), module, b"scale") == 0

    def launch(size):
        buffer, factor = ctypes.c_void_p(), ctypes.c_uint(2)
        assert hip.hipMalloc(ctypes.byref(buffer), ctypes.c_size_t(size)) == 0
        arguments = (ctypes.c_void_p * 2)(ctypes.addressof(buffer), ctypes.addressof(factor))
        assert hip.hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0
        return hip

    return launch
"""


@pytest.fixture
def suite(tmp_path):
    def run_suite(tests, *arguments, **variables):
        (tmp_path / "conftest.py").write_text(CONFTEST)
        (tmp_path / "test_it.py").write_text("import os, pytest\n" + tests)
        return run([sys.executable, "-m", "pytest", "-rA", *arguments], tmp_path, **variables)

    return run_suite


def test_the_suite_runs_on_each_gpu(suite, tmp_path):
    tests = "def test_gpu(gpu, wavetank_gpu): assert gpu == wavetank_gpu == 'gfx942'"
    done = suite(tests, "--wavetank-gpu", "gfx950,gfx942", "--own", "value", "--junitxml", "report.xml")
    assert done.returncode == 1
    assert "wavetank: gfx950 failed (status 1), gfx942 passed" in done.stdout
    assert 'failures="1"' in (tmp_path / "report-gfx950.xml").read_text()
    assert 'failures="0"' in (tmp_path / "report-gfx942.xml").read_text()


def test_an_unknown_gpu_stops_everything(suite):
    done = suite("def test_nothing(): pass", "--wavetank-gpu", "gfx950,gfx1")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "gfx1" in done.stdout and "passed" not in done.stdout


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_fault_fails_its_test_and_no_other(suite, workers):
    tests = "def test_bad(scale): scale(8)\ndef test_good(scale): assert scale(256).hipDeviceSynchronize() == 0"
    done = suite(tests, "--wavetank-gpu", "gfx950", "-n", workers)
    assert done.returncode == 1
    assert "FAILED test_it.py::test_bad" in done.stdout and "PASSED test_it.py::test_good" in done.stdout
    assert "0 bytes past the end of the 8-byte device buffer" in done.stdout


def test_a_finding_fails_each_test_that_causes_it(suite):
    tests = "def test_one(scale): scale(256)\ndef test_none(): pass\ndef test_two(scale): scale(256)"
    done = suite(tests, "--wavetank-gpu", "gfx950", WAVETANK_CHECK="all")
    assert done.returncode == 1
    assert "2 failed, 1 passed" in done.stdout and "uninitialised value from device memory" in done.stdout


def test_an_allowed_fault_fails_nothing(suite):
    tests = "@pytest.mark.wavetank_allow_faults\ndef test_bad(scale): assert scale(8).hipDeviceSynchronize() == 700"
    done = suite(tests, "--wavetank-gpu", "gfx950", "--strict-markers")
    assert done.returncode == 0, done.stdout
    assert "1 fault (1 expected)" in done.stdout


def test_workers_share_the_threads(suite):
    tests = "def test_share(): assert os.environ['WAVETANK_THREADS'] == '3'"
    done = suite(tests, "--wavetank-gpu", "gfx942", "-n", "2", WAVETANK_THREADS="7")
    assert done.returncode == 0, done.stdout


def test_a_worker_without_the_emulator_is_refused(suite):
    worker = f"popen//python=env -u WAVETANK_INTERNAL_RUN_LOG {sys.executable}"
    done = suite("def test_nothing(): pass", "--wavetank-gpu", "gfx942", "-d", "--tx", worker, "--max-worker-restart=0")
    assert done.returncode != 0
    assert "must be started with `wavetank run --gpu gfx942 --`" in done.stdout


def test_the_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine'); value = 7")
    script = "import sitecustomize, wavetank; print(sitecustomize.value)"
    nested = ["wavetank", "run", "--quiet", "--"] * 2
    done = run([*nested, sys.executable, "-c", script], tmp_path, PYTHONPATH=str(tmp_path))
    assert done.stdout == "mine\n7\n"


def test_last_failed_repeats_each_gpus_failures(suite):
    tests = "def test_one(gpu): assert gpu != 'gfx950'\ndef test_two(gpu): assert gpu != 'gfx942'"
    both = ["--wavetank-gpu", "gfx950,gfx942,gfx90a"]
    assert suite(tests, *both).stdout.count("1 failed, 1 passed") == 2
    again = suite(tests, *both, "--lf", "--lfnf=none").stdout
    assert again.count("FAILED test_it.py::test_one") == again.count("FAILED test_it.py::test_two") == 1
    assert "passed" not in again and "gfx90a not run" in again
    assert suite("def test_one(): pass\ndef test_two(): pass", *both, "--lf").returncode == 0


@pytest.mark.parametrize("workers", ["0", "2"])
def test_passes_that_launched_nothing_are_counted(suite, workers):
    tests = "def test_busy(scale): scale(256)\ndef test_idle(): pass\ndef test_failing(): assert False"
    done = suite(tests, "--wavetank-gpu", "gfx950", "-n", workers, "--wavetank-list-idle")
    assert "wavetank: 1 of 2 passed tests launched no kernel:\n  test_it.py::test_idle\n" in done.stdout
