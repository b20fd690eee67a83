"""While pods are replaced one at a time, a new worker must write only what an old one can judge."""

from fivegate.schemas.records.record import GATES
from fivegate.streams.kafka.cluster import CLIENT_ID, Cluster

# Published once no gate has a worker of 0.1.0, whose evidence gate knows only sources that ride parsed.
UPGRADED = "upgraded/0.2.0"


def gates_with_old_workers(cluster: Cluster) -> list[str]:
    """A worker with a `client.id` of the operator's choosing counts too, since it may be one."""
    return [gate for gate in GATES if set(cluster.client_ids(gate)) - {CLIENT_ID}]
