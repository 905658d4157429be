# Only `run` is required. A job gets one GPU unless it asks otherwise.
run: echo "hello from $GODWIT_NODE, with $CUDA_VISIBLE_DEVICES"
