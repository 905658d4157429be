apiVersion: v2
name: godwit
description: A scheduler for GPU jobs on machines that can vanish
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [gpu, scheduler, kubeflow, spot]
