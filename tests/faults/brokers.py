"""Three Apache Kafka nodes on loopback, each a broker and a controller, with every topic on all three."""

import re
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from fivegate.streams.local.launch import java_command
from fivegate.streams.local.probe import coordinators_answer
from fivegate.streams.local.settings import STARTED_LINE, server_properties

from faults.proxy import HOST, Blade, Proxy, is_kafka_commit
from support.waits import eventually

NODES = (1, 2, 3)

# A broker returns while the rest of the rig keeps the processors busy.
_RETURN_SECONDS = 600
_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "leader.imbalance.check.interval.seconds": 15,
    "replica.fetch.backoff.ms": 200,
    "log.cleaner.backoff.ms": 1000,
    # After a kill, a broker checks every segment since its last checkpoint.
    "log.segment.bytes": 32 * 2**20,
    "log.flush.offset.checkpoint.interval.ms": 5000,
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
}


class Brokers:
    """Clients that start from `proxied` reach every broker through a proxy, where `blade` can cut them."""

    def __init__(self, folder):
        self._folder, self._java, self._processes = folder, java_command(None), {}
        self.blade = Blade(is_kafka_commit)
        with ExitStack() as held:
            free = lambda: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1]  # noqa: E731
            self._ports = {node: (free(), free(), free()) for node in NODES}
            self._proxies = {node: Proxy(self._ports[node][1], self.blade) for node in NODES}
        self.direct = ",".join(f"{HOST}:{ports[0]}" for ports in self._ports.values())
        self.proxied = ",".join(f"{HOST}:{proxy.port}" for proxy in self._proxies.values())

    def open(self):
        self._format()
        for node in NODES:
            self._launch(node)
        for node in NODES:
            self._await_start(node)
        eventually(lambda: coordinators_answer(self.direct, 1), "the coordinators")

    def close(self):
        for node in self._processes:
            self.kill(node)
        for proxy in self._proxies.values():
            proxy.close()

    def kill(self, node):
        self._processes[node].kill()
        self._processes[node].wait()

    def stop(self, node):
        self._processes[node].terminate()
        self._processes[node].wait(120)

    def start(self, node):
        """Returns once it has caught up, and so another may fail."""
        self._launch(node)
        self._await_start(node)
        eventually(self._in_sync, "the replicas to catch up", _RETURN_SECONDS)

    def leader(self, topic, partition):
        def known():
            found = self._topics().get(topic)
            return found and max(found.partitions[partition].leader, 0)

        return eventually(known, f"a leader of {topic}")

    def group_coordinator(self, group):
        return self._placed("__consumer_offsets", group)

    def transaction_coordinator(self, id):
        return self._placed("__transaction_state", id)

    def new_admin(self):
        """One that has outlived a broker can go on asking the wrong one."""
        return AdminClient({"bootstrap.servers": self.direct, "log_level": 0})

    def compacted_to(self, topic):
        """For each partition, the offset up to which its leader has compacted it."""
        offsets = {}
        for number, partition in eventually(lambda: self._topics().get(topic)).partitions.items():
            path = self._folder / f"{partition.leader}/data/cleaner-offset-checkpoint"
            found = path.exists() and re.search(
                rf"^{re.escape(topic)} {number} (\d+)$", path.read_text(), re.M
            )
            offsets[number] = int(found[1]) if found else 0
        return offsets

    def _placed(self, topic, name):
        """Kafka gives a name to the leader of a partition, by Java's hash of it."""
        code = 0
        for character in name:
            code = (31 * code + ord(character) + 2**31) % 2**32 - 2**31
        return self.leader(topic, abs(code) % len(NODES))

    def _topics(self):
        with suppress(KafkaException):
            return self.new_admin().list_topics(timeout=5).topics
        return {}

    def _in_sync(self):
        time.sleep(0.5)
        partitions = [each for topic in self._topics().values() for each in topic.partitions.values()]
        return partitions and all(len(each.isrs) == len(NODES) for each in partitions)

    def _format(self):
        for node, (direct, behind_proxy, controller) in self._ports.items():
            own = {
                "node.id": node,
                "listeners": f"PLAINTEXT://{HOST}:{direct},PROXIED://{HOST}:{behind_proxy},"
                f"CONTROLLER://{HOST}:{controller}",
                "advertised.listeners": f"PLAINTEXT://{HOST}:{direct},PROXIED://{HOST}:{self._proxies[node].port}",
                "controller.quorum.voters": ",".join(
                    f"{id}@{HOST}:{ports[2]}" for id, ports in self._ports.items()
                ),
            }
            # Of two lines with one name, the later counts.
            text = server_properties(data="data", address="", controller="")
            text += "".join(f"{name}={value}\n" for name, value in (_REPLICATED | own).items())
            (self._folder / str(node)).mkdir(parents=True)
            (self._folder / f"{node}/server.properties").write_text(text)
        arguments = "format", f"--cluster-id={_id()}", "--config=server.properties"
        first = self._folder / "1"
        subprocess.run(
            [*self._java, "kafka.tools.StorageTool", *arguments], cwd=first, check=True, capture_output=True
        )
        # A copy saves starting Java twice more.
        for node in NODES[1:]:
            meta = shutil.copytree(first / "data", self._folder / f"{node}/data") / "meta.properties"
            text = meta.read_text().replace("node.id=1", f"node.id={node}")
            meta.write_text(re.sub(r"directory\.id=.*", f"directory.id={_id()}", text))

    def _launch(self, node):
        folder = self._folder / str(node)
        if (folder / "log").exists():
            with (folder / "earlier.log").open("ab") as earlier:
                earlier.write((folder / "log").read_bytes())
        with (folder / "log").open("wb") as log:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self._processes[node] = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def _await_start(self, node):
        log, process = self._folder / f"{node}/log", self._processes[node]
        eventually(
            lambda: process.poll() is not None or STARTED_LINE in log.read_bytes(),
            f"broker {node}",
            _RETURN_SECONDS,
        )
        assert process.poll() is None, f"broker {node} did not start; see {log}"


def _id():
    return "A" + secrets.token_urlsafe(16)[1:]
