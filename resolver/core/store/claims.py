"""Turns what the index holds for a key into claims."""

from resolver.core.keys import Form, Key
from resolver.core.records import CILIUM_NODE, NODE, POD, Pod, Resource
from resolver.core.store.entries import Entry, Released
from resolver.core.store.hosts import Host
from resolver.core.store.tables import Tables
from resolver.core.time.claims import Basis, Claim, State


def claims_on(tables: Tables, key: Key, timed: bool) -> list[Claim]:
    claims = []
    for claimant in tables.index.get(key.text):
        if isinstance(claimant, Entry):
            claims.append(_pod_claim(claimant, key))
        elif isinstance(claimant, Released):
            claims.append(claimant.claim())
        elif isinstance(claimant, Host):
            # A Node that can be read knows its addresses better than its pods do.
            node = tables.by_name.get((NODE, claimant.placement.node))
            if node is None or not node.addresses:
                claims.append(_inferred_claim(tables, claimant))
        elif isinstance(holder := claimant.holder, Resource) and holder.kind == CILIUM_NODE:
            claims.append(claimant._replace(holder=_node_named(tables, holder.name)))
        else:
            claims.append(claimant)
    return _as_far_as_known(tables, claims) if timed else claims


def host_port_claims(tables: Tables, node: str, key: Key, timed: bool) -> list[Claim]:
    claims = [
        entry.host_port_claim(container.name)
        for entry in tables.hosts.port_holders.get(node, ())
        if (container := entry.pod.template.container_at_host(key.text, key.port))
    ]
    return _as_far_as_known(tables, claims) if timed else claims


def _pod_claim(entry: Entry, key: Key) -> Claim:
    if key.form is Form.ADDRESS:
        return entry.address_claim(key.text)
    if key.form is Form.DNS_NAME:
        return entry.dns_claim()
    # A static pod's UID comes from its manifest, so like a name it passes to the next mirror pod.
    if key.form is Form.NAME or key.text == entry.pod.static_uid != entry.pod.uid:
        return entry.name_claim()
    return entry.id_claim(key.text)


def _node_named(tables: Tables, name: str) -> Resource:
    return tables.by_name.get((NODE, name)) or Resource("v1", NODE, "", name, "")


def _inferred_claim(tables: Tables, host: Host) -> Claim:
    """The node is taken to have had the address from its first pod's start to its last's end."""
    node = _node_named(tables, host.placement.node)
    evidence, state = tables.hosts.evidence[host], State.DELETED if host.ended else State.LIVE
    claim = Claim(node, Basis.INFERRED_NODE_ADDRESS, evidence.start, evidence.end, state)
    return claim.cut_off(tables.coverage.behind_since(POD, evidence.namespace))


def _as_far_as_known(tables: Tables, claims: list[Claim]) -> list[Claim]:
    """An open claim is certain only up to the time at which its holder's watch fell behind."""
    if not tables.coverage.is_behind:
        return claims
    known = []
    for claim in claims:
        if isinstance(holder := claim.holder, Pod):
            claim = claim.cut_off(tables.coverage.behind_since(POD, holder.template.namespace))
        elif claim.basis is not Basis.INFERRED_NODE_ADDRESS:
            claim = claim.cut_off(tables.coverage.behind_since(holder.kind, holder.namespace))
        known.append(claim)
    return known
