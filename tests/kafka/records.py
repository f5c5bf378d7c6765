"""Records that an application produces itself, and where they end up."""

import json


def letters_of(cluster):
    listed = cluster.command("dead-letters", "list", "--json")
    assert listed.returncode == 0, listed.stderr
    return {letter["id"]: letter for letter in json.loads(listed.stdout)["letters"]}


def sessions_in(cluster):
    return {session for (session,) in cluster.rows("SELECT session_id FROM events")}


def produce(cluster, *values):
    with cluster.application() as producer:
        sent = [producer.send(cluster.topic, value, partition=0) for value in values]
        offsets = [future.get(30).offset for future in sent]
    return list(cluster.reader.read(cluster.topic, 0, offsets[0], offsets[-1] + 1))
