# A Hugging Face script in one process, with no changed lines.
name: huggingface
run: >
  python train_huggingface.py --enable_jit_checkpoint
  --output_dir "$GODWIT_CHECKPOINT_DIR" --resume_from_checkpoint "$GODWIT_RESUME_FROM"
workdir: .
checkpoint: huggingface
