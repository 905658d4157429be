# One of the schedulers that Godwit is measured beside.
conda=(nomad=1.11.3)
programs=(nomad)
