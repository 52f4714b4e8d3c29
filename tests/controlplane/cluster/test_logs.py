from types import SimpleNamespace

from controlplane.cluster.logs import read_log


def kubelet(*lines):
    """Each line is its second of 1970, with a fraction, and its text. Times come in the node's zone."""

    def log(namespace, name, part):
        kept = [(at, text) for at, text in lines[-(part.tail or len(lines)) :] if at >= (part.since or 0)]
        stamped = (f"1970-01-01T01:00:{at:012.9f}+01:00 ".encode() + text + b"\n" for at, text in kept)
        return b"".join(stamped)[: part.most_bytes]

    return SimpleNamespace(log=log)


def followed(cluster, **options):
    pieces = [read_log(cluster, "ns", "pod", "main", **options)]
    while pieces[-1].is_cut:
        pieces.append(read_log(cluster, "ns", "pod", "main", after=pieces[-1].cursor, **options))
    return pieces


def test_a_cursor_gives_each_line_once_though_the_cluster_counts_whole_seconds():
    first = read_log(kubelet((1.1, b"a"), (1.2, b"b")), "ns", "pod", "main", tail=1)
    later = kubelet((1.1, b"a"), (1.2, b"b"), (1.3, b""), (2, b"caf\xe9 \r50%"))

    second = read_log(later, "ns", "pod", "main", after=first.cursor)

    assert (first.text, second.text) == ("b\n", "\ncaf\ufffd \r50%\n")
    assert read_log(later, "ns", "pod", "main", after=second.cursor) == ("", second.cursor, False)


def test_a_long_log_comes_in_bounded_pieces_of_whole_lines():
    pieces = followed(kubelet(*((n, b"line %d" % n) for n in range(1, 40))), most_bytes=200)

    assert "".join(each.text for each in pieces) == "".join(f"line {n}\n" for n in range(1, 40))
    assert len(pieces) > 5


def test_a_flood_within_one_second_is_left_out_and_said_to_be():
    flood = [(1 + n / 100, b"x" * 20) for n in range(50)]

    text = "".join(each.text for each in followed(kubelet(*flood, (3, b"after")), most_bytes=200))

    assert text.endswith("left out.]\nafter\n")


def test_a_kubelets_own_remark_is_passed_on():
    cluster = SimpleNamespace(log=lambda *_: b"unable to retrieve container logs for containerd://1")

    assert read_log(cluster, "ns", "pod", "main").text.startswith("unable to retrieve")
