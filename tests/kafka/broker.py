"""An Apache Kafka broker in KRaft mode, from its Maven artifact, on loopback. Run this file to try one out."""

import hashlib
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tests.service.running import wait_until
from tests.support import ROOT, make_certificate

POM = Path(__file__).with_name("pom.xml")
USER, PASSWORD = "canaryloop", "s3cret-pass"

_CLUSTER_ID = "Y2FuYXJ5bG9vcC10ZXN0cw"
_PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs=data
controller.quorum.voters=1@127.0.0.1:{CONTROLLER}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAIN:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL
listeners={listeners}
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
# A broker that was killed cannot register again until its old session has run out.
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
"""
_SECURITY = f"""
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=client.pem
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=\\
  org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
"""


def missing_programs():
    return [program for program in ("java", "mvn") if not shutil.which(program)]


def fetch_jars():
    """Maven is asked once for each content of the POM."""
    jars = ROOT / "build" / "tools" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    jars.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(jars.with_suffix(".lock")):
        if not (jars / "complete").exists():
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
            (jars / "complete").touch()
    return jars


class Broker:
    """With `secure`, it also listens for SASL over TLS, and for TLS with a client certificate."""

    def __init__(self, folder, port=0, secure=False, java_options=()):
        self.folder, self.process = Path(folder).resolve(), None
        self.folder.mkdir(parents=True, exist_ok=True)
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", *java_options, "-cp", f"{fetch_jars()}/*"]
        self._ports = _free_ports(["CONTROLLER", "PLAIN", *(["SASL", "MUTUAL"] if secure else [])])
        self._ports["PLAIN"] = port or self._ports["PLAIN"]
        listeners = ",".join(f"{name}://{self.address(name)}" for name in self._ports)
        properties = _PROPERTIES.format(listeners=listeners, **self._ports)
        if secure:
            self.ca_file, self.client_file = (make_certificate(self.folder, name) for name in ("broker", "client"))
            pair = self.ca_file.with_suffix(".key").read_text() + self.ca_file.read_text()
            (self.folder / "keystore.pem").write_text(pair)
            properties += _SECURITY
        (self.folder / "kafka.properties").write_text(properties)
        formatting = ["kafka.tools.StorageTool", "format", "--ignore-formatted", "--config", "kafka.properties"]
        formatting += ["--cluster-id", _CLUSTER_ID, "--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        subprocess.run([*self._java, *formatting], cwd=self.folder, check=True, capture_output=True)

    def address(self, listener="PLAIN"):
        return f"127.0.0.1:{self._ports[listener]}"

    def start(self):
        """Return once it serves. After `kill`, that is on the same ports and with the same data."""
        log = self.folder / "kafka.log"
        with log.open("wb") as output:
            command = [*self._java, "kafka.Kafka", "kafka.properties"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        wait_until(lambda: b"Kafka Server started" in log.read_bytes() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, f"Kafka did not start: {log.read_text()[-3000:]}"

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running_broker(folder, **options):
    broker = Broker(folder, **options)
    try:
        broker.start()
        yield broker
    finally:
        if broker.process:
            broker.kill()


def _free_ports(names):
    with ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


def _try_out(port):
    if missing := missing_programs():
        sys.exit(f"Kafka needs Java 17 and Maven. Not found: {', '.join(missing)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_broker(ROOT / "build" / "kafka", port=port) as broker:
        print(f"Kafka is at {broker.address()}, with its data in build/kafka. Ctrl-C stops it.", flush=True)
        sys.exit(f"Kafka ended with the code {broker.process.wait()}. See build/kafka/kafka.log.")


if __name__ == "__main__":
    _try_out(int(sys.argv[1]))
