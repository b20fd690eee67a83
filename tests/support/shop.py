"""Tables whose rows lead to each other."""

_TEXT = {"type": "string"}
_ITEM = {"type": "object", "properties": {"sku": _TEXT, "count": {"type": "integer"}}}
_ORDERS = {
    "json": "orders.json",
    "schema": {"properties": {"id": _TEXT, "customer": _TEXT, "items": {"type": "array", "items": _ITEM}}},
}


def _order(id, customer, tenant="north", **counts):
    items = [{"sku": sku, "count": count} for sku, count in counts.items()]
    return {"tenant": tenant, "id": id, "customer": customer, "items": items}


SHOP = {
    "fivegate.yaml": {
        "tables": {
            "orders": _ORDERS | {"key": "id"},
            "by_customer": _ORDERS | {"key": "customer", "many": True},
            "products": {
                "csv": "products.csv",
                "key": "sku",
                "columns": {"sku": "string", "price": "integer", "maker": "string"},
            },
            "makers": {"csv": "makers.csv", "key": "id", "columns": {"id": "string", "land": "string"}},
            "stock": {
                "csv": "stock.csv",
                "key": ["id", "size"],
                "columns": {"id": "string", "size": "integer"},
            },
        }
    },
    "orders.json": [
        _order("A", "c-1", hat=2, cup=5),
        _order("B", "c-1", gone=1),
        _order("C", "c-2", pen=1),
        _order("A", "c-1", "south", hat=1),
    ],
    "products.csv": "tenant,sku,price,maker\nnorth,hat,5,m1\nnorth,cup,3,m2\nnorth,pen,1,m9\n",
    "makers.csv": "tenant,id,land\nnorth,m1,DE\nnorth,m2,JP\nsouth,m9,FR\n",
    "stock.csv": "tenant,id,size\nnorth,hat,2\n",
}
