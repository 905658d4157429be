# A real control plane for the bridge's and the chart's tests, and the Python that drives them.
conda=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16
    python=3.12 pip)
pip=(pytest==9.2.0 pyyaml==6.0.5)
programs=(etcd kube-apiserver kube-controller-manager kubectl helm)
