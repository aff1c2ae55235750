"""Follows docs/simulate.md as a reader would: saves each file, makes each edit, and runs it."""

import runpy
import sys
import warnings

import pytest

from support.manual import assert_shows, blocks_of
from tritonlite import TritonliteError, TritonliteWarning

pytest_plugins = ["pytester"]


def edited(text, diff):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    assert text.count(before) == 1
    return text.replace(before, after)


def output_of(path, capsys):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TritonliteWarning)
        try:
            runpy.run_path(str(path), run_name="__main__")
        except TritonliteError as failure:
            print(failure)
    said = [str(each.message) for each in caught if each.category is TritonliteWarning]
    return "\n".join([*said, capsys.readouterr().out])


def run_tests(pytester, *options):
    """The plugin is named, for a checkout that is not installed."""
    plugin = ["--disable-plugin-autoload", "-p", "tritonlite.autostart.pytest_plugin"]
    return pytester.runpytest_inprocess(*plugin, "-v", *options)


@pytest.fixture(autouse=True)
def loaded_before_pytester_forgets_modules():
    import tritonlite

    with tritonlite.simulate():
        assert "numpy" in sys.modules


def test_the_walk_through(pytester, capsys):
    (_, script), *steps, (_, test), (_, verdict) = blocks_of("simulate.md")
    for number, (language, block) in enumerate(steps):
        if language == "diff":
            script = edited(script, block)
            continue
        (path := pytester.mkdir(f"step{number}") / "softmax.py").write_text(script)
        output = output_of(path, capsys)
        assert_shows(output, block.splitlines())
        assert ("warning:" in output, "error:" in output) == ("warning:" in block, "error:" in block)
    pytester.makepyfile(softmax=script, test_softmax=test)
    assert_shows(run_tests(pytester).stdout.str(), verdict.splitlines())


def test_marks_and_the_option_choose_targets_and_options(pytester):
    pytester.makepyfile("""
        import pytest

        pytestmark = pytest.mark.simulate(sms=2)

        def test_from_the_option(simulation):
            assert simulation.card.sms == 2

        @pytest.mark.simulate(target="sm_100")
        def test_from_the_mark(simulation):
            assert (simulation.card.capability, simulation.card.sms) == (100, 2)
    """)
    result = run_tests(pytester, "--simulate-targets", "sm_80,sm_86")
    result.assert_outcomes(passed=3)
    assert_shows(result.stdout.str(), ["option[sm_80]", "option[sm_86]"])


def test_the_fixtures_of_a_marked_test_are_simulated_too(pytester):
    pytester.makepyfile("""
        import pytest
        import triton

        @pytest.fixture
        def arch():
            yield (before := triton.runtime.driver.active.get_current_target().arch)
            assert triton.runtime.driver.active.get_current_target().arch == before

        @pytest.mark.simulate("sm_80", "sm_100")
        def test_each_target(arch, request):
            assert request.node.name.endswith(f"[sm_{arch}]")

        @pytest.mark.simulate("sm_86")
        def test_named_last(arch, simulation):
            assert arch == simulation.card.capability == 86

        def test_unmarked(request):
            assert "simulation" not in request.fixturenames
    """)
    run_tests(pytester).assert_outcomes(passed=4)


def test_a_unittest_case_says_that_it_runs_for_one_target(pytester):
    pytester.makepyfile("""
        import unittest

        import pytest
        import triton

        @pytest.mark.simulate("sm_80", "sm_100")
        class Case(unittest.TestCase):
            def test_it(self):
                assert triton.runtime.driver.active.get_current_target().arch == 80
    """)
    result = run_tests(pytester, "-W", "always")
    result.assert_outcomes(passed=1)
    assert "runs only for sm_80" in result.stdout.str()


def test_a_fault_quotes_the_copy_that_ran_and_not_the_one_in_the_cache(tmp_path, capsys):
    _, script = blocks_of("simulate.md")[0]
    for folder in ("first", "sec\N{LATIN SMALL LETTER O WITH DIAERESIS}nd"):
        (path := tmp_path / folder / "softmax.py").parent.mkdir()
        path.write_text(script)
        assert_shows(output_of(path, capsys), [f"{path}:12:5: error:", "values = tl.load(x + row"])
