"""Generated from protos/resolver/wire: the fields that we use of foreign messages."""
