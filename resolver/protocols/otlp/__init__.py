"""The OTLP proxy, free of its transports: it adds pod and workload attributes to resources."""
