"""Files as people have them, and the limits on input."""

import tracemalloc

import pytest

import tritonlite
from support.dumps import DATA
from tritonlite.driver import files
from tritonlite.syntax import limits

DUMP = (DATA / "triton-3.6.0" / "layernorm_sm90.ttgir").read_text()
OTHER = (DATA / "triton-3.6.0" / "transpose_sm90_ctas2.ttgir").read_text()
LOWERED = "module {\n  llvm.func @kernel() {\n    llvm.return\n  }\n}\n"


def banner(name):
    return f"// -----// IR Dump Before {name} (tritongpu-{name}) ('builtin.module' operation) //----- //\n"


SAVED = {
    "crlf": DUMP.replace("\n", "\r\n").encode(),
    "bom": DUMP.encode("utf-8-sig"),
    "bom-and-crlf": DUMP.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": DUMP.replace("  ", "\t").encode(),
    "no-break-spaces": DUMP.replace("  ", "\xa0\xa0").encode(),
    "colours": DUMP.replace("tt.load", "\x1b[1;32mtt.load\x1b[0m").encode(),
    "no-last-newline": DUMP.rstrip().encode(),
    "comment": ("// größe 测试\n" + DUMP).encode(),
    "banner": (banner("coalesce") + DUMP).encode(),
    "log": ("compiling...\n" + banner("coalesce") + DUMP + "\n\nloss: 0.25 {done}\n").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_saved_another_way_gives_the_same_result(opt, tmp_path, form):
    path = tmp_path / "größe 测试.ttgir"
    path.write_bytes(SAVED[form])
    assert opt(path) == (0, DUMP, "")


def test_a_log_of_several_modules_says_how_to_pick_one(opt, tmp_path):
    path = tmp_path / "dump.log"
    path.write_text(banner("coalesce") + DUMP + "\n" + banner("pipeline") + OTHER)
    refused = opt(path)
    assert refused.status == 1
    assert "--module=N" in refused.err and "2: Before pipeline" in refused.err
    assert opt(path, "--module=1").out == DUMP
    assert opt(path, "--module", "-1").out == OTHER
    assert opt(path, "-split-input-file").out == f"{DUMP}// -----\n{OTHER}"
    assert "no number 3" in opt(path, "--module=3").err


def test_the_modules_of_a_log_end_where_it_is_lowered_to_llvm(opt, tmp_path):
    path = tmp_path / "dump.log"
    path.write_text(banner("coalesce") + DUMP + banner("to-llvm") + OTHER + banner("cse") + LOWERED)
    assert opt(path, "--module=-1") == (0, OTHER, "")
    assert opt(path, "-split-input-file") == (0, f"{DUMP}// -----\n{OTHER}", "")


def test_an_error_in_a_log_has_the_line_of_the_log(opt, tmp_path):
    path = tmp_path / "dump.log"
    path.write_text("hello\n" + banner("coalesce") + "module {\n  tt.nothing\n}\n")
    assert opt(path).err.startswith(f"{path}:4:3: error: unknown op")


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"//\n.version 8.7\n.target sm_90a\n", "PTX"),
        (b"; ModuleID = 'LLVMDialectModule'\ndefine void @k() {\n}\n", "LLVM IR"),
        (LOWERED.encode(), "lowered to the LLVM dialect"),
        (b"ML\xefR\r\x01\x02", "use the .ttgir file"),
        (b"module {\n// caf\xe9\n}", "2:7: error: this is not UTF-8 text"),
        ("module {}".encode("utf-16"), "save it as UTF-8"),
        (b"", "ends before any module"),
        (DUMP[: DUMP.index("module ")].encode(), "ends before any module"),
    ],
)
def test_what_is_not_ttgir_is_named(opt, tmp_path, data, named):
    (tmp_path / "input").write_bytes(data)
    status, out, err = opt(tmp_path / "input")
    assert (status, out) == (1, "") and named in err


def in_function(body):
    return f"tt.func @f(%c: i1) {{\n{body}\ntt.return\n}}"


DOUBLING = "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60))
DEEP_TYPES = "#a0 = 1\n" + "".join(f"#a{n + 1} = {'[' * 60}#a{n}{']' * 60}\n" for n in range(60))


def locations(form, count, order=list):
    lines = ['#l0 = loc("a.py":1:1)', *(f"#l{n + 1} = loc({form.format(n=n)})" for n in range(count))]
    return "tt.func @f() {\ntt.return\n}\n" + "\n".join(order(lines))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (in_function("scf.if %c {\n" * 5000 + "}\n" * 5000), "regions may nest at most 64"),
        ("#a = " + "[" * 5000 + "]" * 5000, "nest at most 64"),
        ("!p = " + "!tt.ptr<" * 5000 + "i8" + ">" * 5000, "nest at most 64"),
        ("#l = loc(" + '"n"(' * 5000 + "unknown" + ")" * 5001, "nest at most 64"),
        (in_function(f"%x = arith.constant {'9' * 5000} : i64"), "at most 100 digits"),
        ("!t = i99999999999", "1 to 1024 bits"),
        ("!t = tensor<99999999x99999999xf32>", "at most 2^40 elements"),
        ("!t = tensor<" + "1x" * 40 + "f32>", "at most 32 dimensions"),
        ('#s = "' + "a" * 200, "does not end"),
        ('tt.func @"' + "a" * 200 + '\\q"', "bad escape"),
        (DOUBLING, "stands for too much text"),
        (DEEP_TYPES, "nests too deeply"),
        (locations("callsite(#l{n} at #l0)", 1000), "nests too deeply"),
        (locations('"name"(#l{n})', 1000), "nests too deeply"),
        (locations("fused[#l{n}, #l{n}]", 50), "stands for too much text"),
        (locations("fused[#l{n}, #l{n}]", 20, reversed), "stands for too much text"),
    ],
    ids=lambda value: value[:24],
)
def test_past_a_limit_the_error_is_located(text, cause):
    with pytest.raises(tritonlite.TritonliteError) as raised:
        tritonlite.parse(text)
    (found,) = raised.value.diagnostics
    assert cause in found.message and found.position is not None


def test_locations_within_the_limit_are_written_out(opt, tmp_path):
    text = locations("callsite(#l{n} at #l0)", 60).replace("tt.return", "tt.return loc(#l60)")
    (tmp_path / "k.ttgir").write_text(text)
    assert opt(tmp_path / "k.ttgir", "-mlir-print-local-scope").out.count("callsite") == 60


def test_nesting_up_to_the_limit_goes_through_the_passes():
    depth = limits.MAX_NESTING - 1
    text = in_function("scf.if %c {\n" * depth + "gpu.barrier\n" + "}\n" * depth)
    assert tritonlite.optimize(text, "canonicalize,cse,dce,check,optimize").count("scf.if") == depth


def test_a_file_past_the_size_limit_is_refused(opt, tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(files.MAX_FILE_BYTES + 1)
    assert "at most 256 MiB" in opt(tmp_path / "huge").err


def test_a_huge_splat_costs_no_memory():
    text = "module attributes {big = dense<1.5> : tensor<1000000x1000000xf32>} {\n}\n"
    tritonlite.parse(text)
    tracemalloc.start()
    printed = tritonlite.optimize(text, "")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "dense<1.500000e+00> : tensor<1000000x1000000xf32>" in printed
    assert peak < 1 << 20
