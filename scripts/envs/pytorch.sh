# PyTorch without CUDA or MKL, and the libraries that have checkpoint presets.
conda=(python=3.12 'pytorch=2.13.*=cpu_generic*' numpy pip)
pip=(transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6)
