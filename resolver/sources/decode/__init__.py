"""Builds every record, from protobuf bytes. JSON and YAML are transcoded to them first."""

from resolver.core.records import POD, Kind
from resolver.core.rules import Rules
from resolver.sources.decode.metadata import Decoder, Wire, write_time
from resolver.sources.decode.pods import PodDecoder
from resolver.sources.decode.resources import ResourceDecoder

__all__ = ["Decoder", "ResourceDecoder", "Wire", "decoder_for", "write_time"]


def decoder_for(rules: Rules, api_version: str, kind: Kind) -> Decoder:
    return PodDecoder(rules) if kind == POD else ResourceDecoder(rules, api_version, kind)
