#!/bin/sh
# A stand-in for nvidia-cuda-mps-control. Its daemon is only a file that says how it was started.
daemon=$CUDA_MPS_PIPE_DIRECTORY/control
if [ "$1" = -d ]; then
    # The real one also exits 0 when its daemon then dies.
    [ -e "$0.broken" ] && exit 0
    [ -e "$daemon" ] && exit 1
    echo "start $CUDA_VISIBLE_DEVICES as $(id -u) with $(env | grep -c GODWIT_) settings" >>"$0.log"
    exec touch "$daemon"
fi
[ -e "$daemon" ] || exit 1
while read -r command; do
    case $command in
    get_default_active_thread_percentage) echo 100.0 ;;
    quit) rm "$daemon" && echo "quit $CUDA_VISIBLE_DEVICES" >>"$0.log" ;;
    *) echo "Invalid command" ;;
    esac
done
