"""Writes records in each format of vector file, with random variations that a reader must ignore."""

import gzip
import json
import lzma

NAMES = {
    "lwc": {"key": "Key", "nonce": "Nonce", "in": "PT", "ad": "AD", "out": "CT", "tag": "Tag"},
    "cavp": {"key": "Key", "nonce": "IV", "in": "PT", "ad": "AAD", "out": "CT", "tag": "Tag"},
    "acvp": {"key": "key", "nonce": "nonce", "in": "pt", "ad": "ad", "out": "ct", "tag": "tag"},
    "botan": {"key": "Key", "nonce": "Nonce", "in": "In", "out": "Out"},
}


def random_records(style, random):
    """Returns records as a reader must parse them: (data, whether it must be refused, section, seek)."""
    records = []
    for position in range(random.randrange(1, 7)):
        length = random.choice([0, 1, 5, 16])
        sizes = {"key": 16, "nonce": 12, "in": length, "ad": random.choice([0, 3]), "out": length, "tag": 8}
        data = {role: random.randbytes(sizes[role]) for role in NAMES[style]}
        is_refused = style != "botan" and random.random() < 0.3
        if is_refused and style == "cavp":
            del data["in"]
        if style == "botan" and random.random() < 0.3:
            data["in"] = bytes(length)
        section, seek = (f"CTR-BE(Toy-{position // 2},4)", random.choice([0, 57])) if style == "botan" else ("", 0)
        records.append((data, is_refused, section, seek))
    return records


def _lwc(records):
    for count, (data, is_refused, _, _) in enumerate(records, 1):
        fields = [(NAMES["lwc"][role], value) for role, value in data.items()]
        yield [("Count", count), *fields, ("TestPassed", not is_refused)]


def _cavp(records):
    for data, is_refused, _, _ in records:
        yield [f"[{name} = {8 * len(data[role])}]" for name, role in (("PTlen", "out"), ("AADlen", "ad"))]
        yield [
            ("Count", 0),
            *((NAMES["cavp"][role], value) for role, value in data.items()),
            *(["FAIL"] if is_refused else []),
        ]


def _botan(records):
    for position, (data, _, section, seek) in enumerate(records):
        if position % 2 == 0:
            yield ["#test cpuid avx2", f"[{section}]"]
        fields = [(NAMES["botan"][role], value) for role, value in data.items() if role != "in" or any(value)]
        yield [("Seek", seek), *fields] if seek else fields


def _text(style, records, random):
    case, equals = random.choice([str, str.upper, str.lower]), random.choice([" = ", "=", " =  ", "\t= "])
    lines, gap = ["# caf\xe9"] * random.randrange(2), random.randrange(3)
    for block in {"lwc": _lwc, "cavp": _cavp, "botan": _botan}[style](records):
        for item in block:
            if not isinstance(item, str):
                item = case(f"{item[0]}{equals}{item[1].hex() if isinstance(item[1], bytes) else item[1]}")
            lines.append(random.choice([item, item, item.rstrip(), f"  {item} ", f"{item} # a remark"]))
        lines += [""] * gap
    return "\n".join(lines)


def acvp_document(records, keep=lambda name: True):
    groups = []
    for number, (data, is_refused, _, _) in enumerate(records, 1):
        test = {NAMES["acvp"][role]: value.hex().upper() for role, value in data.items()}
        test |= {"payloadLen": 8 * len(data["in"]), "testPassed": not is_refused, "reason": 'a {"remark": \\'}
        group = {"testType": "AFT", "direction": "decrypt", "tagLen": 64}
        test, group = ({name: value for name, value in each.items() if keep(name)} for each in (test, group))
        groups.append({"tgId": number, **group, "tests": [{"tcId": number, **test}]})
    return {"vsId": 42, "algorithm": "Toy", "testGroups": groups}


def written(style, records, random):
    if style != "acvp":
        return _text(style, records, random)
    document = random.choice([acvp_document(records), [{"acvVersion": "1.0"}, acvp_document(records)]])
    return json.dumps(document, indent=random.choice([None, 2, "\t"]), sort_keys=random.random() < 0.5)


def saved(text, random):
    text = (text + "\n" * random.randrange(2)).replace("\n", random.choice(["\n", "\r\n", "\r", "\r\r\n"]))
    data = text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return random.choice([bytes, bytes, gzip.compress, lambda data: lzma.compress(data, preset=0)])(data)
