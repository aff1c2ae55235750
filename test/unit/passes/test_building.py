"""The text of a pipeline."""

import pytest

from tritonlite.passes import CsePass, DcePass, WgmmaSubtilePass
from tritonlite.passes.building import build_pass, build_passes, read_pipeline
from tritonlite.passes.registry import PipelineError


@pytest.mark.parametrize(
    "text",
    [
        "wgmma-subtile{k=32 early-loads},cse,dce",
        " wgmma-subtile { k = 32  early_loads=true } ,\n cse{}, dce, ",
        "wgmma-subtile{k='32',early-loads=1},cse,,dce",
        'builtin.module(wgmma-subtile{k="32" early-loads}, tt.func(cse), any( dce ))',
    ],
)
def test_mlirs_spellings_are_read(text):
    assert build_passes(text) == [WgmmaSubtilePass(k=32, early_loads=True), CsePass(), DcePass()]


@pytest.mark.parametrize("text", ["", " ", "builtin.module()"])
def test_a_pipeline_may_be_empty(text):
    assert build_passes(text) == []


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("cuda:90", "cuda:90"),
        ("007", "007"),
        ("a,b", "a,b"),
        ("", ""),
        ("/tmp/ä.py", "/tmp/ä.py"),
        (r"C:\new", r"C:\new"),
        ('"f(x), {y} = z"', "f(x), {y} = z"),
        ("'say \"x\"'", 'say "x"'),
    ],
)
def test_an_option_keeps_its_text(written, value):
    first, second = read_pipeline(f"builtin.module(a{{x={written}}}, b{{flag}})")
    assert (first.parameters, second.parameters) == ({"x": (value,)}, {"flag": ()})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cse{", "expected argument name"),
        ("cse dce", "cannot read the pipeline 'cse dce': expected a comma"),
        ("cse)", "cannot read the pipeline 'cse\\)'"),
        ("cse{k=1", "cannot read the pipeline"),
        ("builtin.module(cse", "lacks a '\\)'"),
        ("func.func(cse)", "not on 'func.func'"),
        ("wgmma-subtile{k}", "must be an integer"),
        ("wgmma-subtile{k=1.5}", "must be an integer, not '1.5'"),
    ],
)
def test_a_bad_pipeline_is_explained(text, said):
    with pytest.raises(PipelineError, match=said):
        build_passes(text)


def test_the_options_of_a_flag_add_no_pass():
    with pytest.raises(PipelineError, match="as the options of 'cse'"):
        build_pass("cse", "},dce{")
