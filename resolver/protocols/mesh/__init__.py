"""The protocols of mesh proxies: Envoy's filters and Istio's Mixer."""
