"""A development build calls itself 0.0-unreleased, so it gets the remedies of every release at once."""

import pytest

SAMPLE = (
    "NEActivationLayer NEArithmeticAddition NECast NEConvolutionLayer NEDepthwiseConvolutionLayer "
    "NEFullyConnectedLayer NEGEMM NEGEMMLowpMatrixMultiplyCore NELSTMLayer NEPixelWiseMultiplication "
    "NEPoolingLayer NEReductionOperation NEReverse NEScale NESoftmaxLayer NESpaceToBatchLayer"
)
pytestmark = pytest.mark.slow


@pytest.fixture
def unreleased(python):
    def run(code):
        result = python(
            code=f"""
            from acl_py._generated import build_config
            version, build_config.VERSION = build_config.VERSION, "0.0-unreleased"
            import numpy as np, acl_py as acl
            from acl_py._values import build
            assert build.RELEASE is None
            {code}"""
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_an_int32_sum_keeps_its_low_bits(unreleased):
    printed = unreleased("""
            a, b = (acl.Tensor.from_numpy(np.int32([value] * 19)) for value in (2**24 + 1, 2))
            add, total = acl.NEArithmeticAddition(), acl.Tensor()
            add.configure(a, b, total, acl.ConvertPolicy.WRAP)
            add.run()
            reduce, result = acl.NEReductionOperation(), acl.Tensor()
            reduce.configure(total, result, 0, acl.ReductionOperation.SUM)
            reduce.run()
            print(*set(total.numpy()), *result.numpy())
    """)
    assert printed.split() == [str(2**24 + 3), str(19 * (2**24 + 3))]


def test_the_cases_that_this_release_passes_still_pass(unreleased):
    printed = unreleased(f"""
            import contextlib, random
            from acl_py._faults.problem import Unsupported
            from acl_py.testing._cases import cases_for
            from acl_py.testing._draw import Draw
            Draw.version = build.release_of(version) or Draw.version  # draw what this ACL really has
            for name in {SAMPLE!r}.split():
                for case in cases_for(name):
                    for seed in range(4 if "clip" in case.name else 1):
                        with contextlib.suppress(Unsupported):
                            passed = case.run(random.Random(f"{{case.name}}/{{seed}}"))
                            print(name, *passed.faults)
    """).split()
    assert set(printed) >= {*SAMPLE.split(), "lstm-cell-clip"}
    assert {"multiply-s32", "gemmlowp-batched-a"} <= set(printed)  # of 20.08 alone, and of later ones alone
