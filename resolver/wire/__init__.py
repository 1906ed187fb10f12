"""The wire format, and code generated from protos/resolver/wire for others' messages."""
