"""Names the Kubernetes workload behind an IP address, a pod or a container."""
