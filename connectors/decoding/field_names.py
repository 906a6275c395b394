"""The standard names of columns and JSON keys, by role."""

import re
import unicodedata
from collections.abc import Sequence

from tickcast.pipelines.batches import COVARIATE

from .errors import AmbiguousError, format_option

NUMERIC_ROLES = ("open", "high", "low", "volume")

# In order of preference, and normalized by `normalize_name`.
_NAMES_BY_ROLE = {
    "series": "series seriesid seriesname uniqueid symbol ticker sym instrument instrumentid instid pair sku stockcode "
    "productid productcode itemid itemcode product item asset countrycode country refarea geo name",
    "time": "time timestamp datetime date ts ds eventtime tradetime opentime tradedate observationdate invoicedate "
    "orderdate timeperiod period periode datum fecha tanggal weekof weekending day week month quarter year createdat",
    "value": "value close closelast closeprice closingprice adjclose obsvalue",
    "id": "id",
    "open": "open openprice",
    "high": "high highprice",
    "low": "low lowprice",
    "volume": "volume vol",
    "out_of_stock": "outofstock stockout",
}
_VALUE_NAMES_BY_KIND = {
    "price": "price last lastprice tradeprice settle mid rate",
    "inflation": "inflation inflationrate rate cpi",
    "inventory": "inventory stock stocks stocklevel onhand level quantity qty units",
    "demand": "demand quantity qty units unitssold sold sales lineitemquantity",
}
_PRODUCT_NAMES = ("lineitemname", "productname", "producttitle", "itemname")
_AMOUNT_FACTOR_NAMES = ("price", "quantity", "qty")
STANDARD_NAMES = {role: names.split() for role, names in _NAMES_BY_ROLE.items()}
_VALUE_NAME_LISTS = {kind: names.split() for kind, names in _VALUE_NAMES_BY_KIND.items()}
ALL_STANDARD_NAMES = {
    name for names in (*STANDARD_NAMES.values(), *_VALUE_NAME_LISTS.values(), ["y"]) for name in names
}
_MAX_COMPARED_LENGTH = 200  # characters; bounds the cost of normalizing an oversized header cell


def normalize_name(name: object) -> str:
    """Return `name` without case, punctuation or a unit in brackets."""
    text = unicodedata.normalize("NFKC", str(name)[:_MAX_COMPARED_LENGTH]).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", text)


def is_exclusive_field(role: str, name: str) -> bool:
    """Whether `role` takes the field `name` from the other roles. A covariate may also be the volume."""
    return not role.startswith(COVARIATE) or not any(
        normalize_name(name) in STANDARD_NAMES[number_role] for number_role in (*NUMERIC_ROLES, "out_of_stock")
    )


def find_roles(names: Sequence[object], kind: str | None, requested_roles: Sequence[str]) -> dict[str, int]:
    """Return the index in `names` of each of `requested_roles` that has a standard name."""
    indices = {normalize_name(name): index for index, name in reversed(list(enumerate(names)))}

    def find_first(candidates: list[str]) -> int | None:
        return next((indices[name] for name in candidates if name in indices), None)

    roles = {role: index for role in requested_roles if (index := find_first(STANDARD_NAMES[role])) is not None}
    if "series" in requested_roles and roles.get("series") == indices.get(
        "name"
    ):  # in an export of orders, Name is the order
        products = [index for name, index in indices.items() if name.endswith("sku") or name in _PRODUCT_NAMES]
        if products:
            roles["series"] = min(products, key=lambda index: (not normalize_name(names[index]).endswith("sku"), index))
    if "value" in requested_roles:
        value_names = [values for value_kind, values in _VALUE_NAME_LISTS.items() if kind in (None, value_kind)]
        candidate_indices = {find_first(values) for values in value_names} | {
            indices.get("y") if "ds" in indices else None
        }
        if "value" in indices:  # in a table of trades or sales, that may be the price times the quantity
            candidate_indices = {
                indices["value"],
                *(find_first([name for name in values if name in _AMOUNT_FACTOR_NAMES]) for values in value_names),
            }
        elif "value" in roles:
            return roles
        choices = sorted(index for index in candidate_indices if index is not None)
        if len(choices) > 1:
            quoted_names = " or ".join(repr(names[index]) for index in choices)
            hint = format_option("fields.value", str(names[choices[0]]))
            raise AmbiguousError("no_value", f"the value may be {quoted_names}; name it with {hint}")
        if choices:
            roles["value"] = choices[0]
    return roles
