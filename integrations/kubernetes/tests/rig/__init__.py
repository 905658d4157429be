"""What the tests run against: real servers, and stand-ins for the kubelet and the operators."""
