"""What packages take from PyTorch's private modules."""


def test_an_unlisted_name_imports_only_where_its_module_could_not_load_without_it(run):
    source = """
        from torch._dynamo.exc import Unsupported
        try:
            from torch._dynamo.exc import UserError
        except ImportError:
            print("fell back")
        try:
            Unsupported()
        except NotImplementedError as error:
            print("torch._dynamo.exc.Unsupported" in str(error))
        import torch._six
    """
    status, printed, errors = run(source)
    assert (status, printed) == (1, "fell back\nTrue\n") and "No module named 'torch._six'" in errors


def test_a_missing_decorator_raises_when_what_it_decorates_is_used(run):
    source = """
        from torch.utils.data import functional_datapipe

        @functional_datapipe("twice")
        class Twice: pass

        print("loaded")
        Twice()
    """
    status, printed, errors = run(source)
    assert (status, printed) == (1, "loaded\n") and "functional_datapipe is not implemented" in errors


def test_every_name_in_the_table_resolves(run):
    source = """
        import importlib
        from torchtwin._scripts.private_names import PRIVATE_NAMES
        modules = [module for module in PRIVATE_NAMES if "tensorboard" not in module]  # That one is slow to import.
        print(len([getattr(importlib.import_module(one), name) for one in modules for name in PRIVATE_NAMES[one]]))
    """
    status, printed, errors = run(source)
    assert status == 0 and int(printed) > 80, errors


def test_the_compilers_settings_have_pytorchs_defaults_and_can_be_patched(run):
    source = """
        from torch._inductor import config
        with config.patch({"triton.cudagraphs": True}, max_autotune_gemm_search_space="EXHAUSTIVE"):
            print(config.triton.cudagraphs, config.max_autotune_gemm_search_space)
        print(config.max_autotune_gemm_search_space)
    """
    assert run(source) == (0, "True EXHAUSTIVE\nDEFAULT\n", "")


def test_questions_about_other_back_ends_get_no(run):
    source = """
        import torch
        from torch.backends import cuda, mps, nnpack
        x = torch.ones(1, 1, 2, 8)
        attention = cuda.SDPAParams(x, x, x, None, 0.0, False, False)
        print(cuda.can_use_flash_attention(attention), mps.is_macos_or_newer(14, 0), nnpack.is_available())
    """
    assert run(source) == (0, "False False False\n", "")
