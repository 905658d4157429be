# Horovod with Gloo, which takes about 4 CPU-minutes to build. Its last release does not compile
# against PyTorch 2.1 or later.
conda=('pytorch=2.0.0=cpu*' 'numpy<2' 'cmake<4' 'setuptools<70' pip wheel cloudpickle psutil pyyaml
    cffi packaging)

build() {
    # A debug build compiles several times faster.
    MAKEFLAGS=-j2 HOROVOD_DEBUG=1 HOROVOD_WITH_PYTORCH=1 HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1 \
        HOROVOD_WITHOUT_TENSORFLOW=1 HOROVOD_WITHOUT_MXNET=1 \
        python -m pip install --quiet --root-user-action ignore --no-cache-dir --no-deps \
        --no-build-isolation --no-binary horovod horovod==0.28.1
}
