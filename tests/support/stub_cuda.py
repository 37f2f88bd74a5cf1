"""A machine with the driver, libraries and plugin of tests/stub_cuda."""

from command import BUILD

WHEELS = BUILD.parent / ".deps/wheels"
DRIVER = BUILD / "lib/libstub_cuda_driver.so"
PLUGIN = BUILD / "lib/libstub_cuda_plugin.so"
CPU_PLUGIN = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"


def files_of(release, plugin=PLUGIN):
    """As the wheels lay them out."""
    folders = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cublas": "cublas"}
    names = [
        f"{'cu13' if release == 13 else own}/lib/lib{stem}.so.{release}" for stem, own in folders.items()
    ]
    names += ["cudnn/lib/libcudnn.so.9", "nccl/lib/libnccl.so.2"]
    libraries = {f"nvidia/{name}": DRIVER for name in names}
    return libraries | {f"jax_plugins/xla_cuda{release}/xla_cuda_plugin.so": plugin}


def link(folder, files):
    for name, target in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)


def with_stub_gpu(sculler, tmp_path):
    """The command on a machine with one GPU, and the wheels for CUDA 13."""
    link(tmp_path / "driver", {"libcuda.so.1": DRIVER, "libnvidia-ml.so.1": DRIVER})
    link(tmp_path / "site", files_of(13) | {CPU_PLUGIN: WHEELS / CPU_PLUGIN})
    sculler.environment = sculler.environment | {
        "LD_LIBRARY_PATH": str(tmp_path / "driver"),
        "SCULLER_PLUGINS": str(tmp_path / "site"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    return sculler
