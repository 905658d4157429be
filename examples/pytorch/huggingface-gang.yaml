# A Hugging Face script on several ranks, with the godwit package's callback.
name: huggingface-gang
run: torchrun train_huggingface_gang.py --output_dir results
workdir: .
gpus: 2
checkpoint: true
