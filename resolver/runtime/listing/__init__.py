"""Who holds or held each address. Every row is what a lookup for any time in it would answer."""

from resolver.runtime.listing.filters import Filter
from resolver.runtime.listing.pages import Listing
from resolver.runtime.listing.rows import Row

__all__ = ["Filter", "Listing", "Row"]
