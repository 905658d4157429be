description: Break cards under running jobs
faults:
  - {fault: gpu_fault, xid: 79}
  - {fault: gpu_fault, xid: 48, count: 2}
