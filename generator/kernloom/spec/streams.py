"""Declares streams. Each is extended by the words that its guard needs, and its functions are given a mark."""

from __future__ import annotations

from kernloom.base.errors import SourceError
from kernloom.spec.arguments import Context, Creates, Stream, Updates, Wipes
from kernloom.spec.declarations import SpecFunction, export_of, require_arguments
from kernloom.spec.model import Export, Spec, Streaming

# No usual fill of memory looks like a mark. Repeating a halfword lets some machines encode it as an immediate.
_FIRST_MARK, _MARK_STEP = 0x00C300C3, 0x00010001


def streaming(whole: SpecFunction, start: SpecFunction, *rest: SpecFunction) -> None:
    """Declares an incremental form of the export `whole`: `streaming(whole, start, update, ..., finish)`.

    Arguments match by name, and each update takes one `Length` in pieces. The parts become secondary exports. On a
    stream that has not started, has finished or was refused, they zero their outputs and the finish returns -1.
    """
    if len(rest) < 2:
        raise SourceError("streaming() takes the one call, a start, at least one update, and a finish")
    declared, updates = export_of(whole), tuple(map(export_of, rest[:-1]))
    stream = declared.streaming = Streaming(export_of(start), updates, export_of(rest[-1]))
    for part, use in zip(stream.parts, (Creates, *[Updates] * len(updates), Wipes), strict=True):
        if not any(isinstance(kind, use) for kind in part.contexts.values()):
            raise SourceError(f"{part.name} needs an argument that {use.__name__} the stream")
        require_arguments(declared, [name for name in part.data if name not in stream.truncations])
        if use is Updates and len(part.numbers) != 1:
            raise SourceError(f"{part.name} takes one piece, so it needs exactly one Length")
        if use is Updates and part.limits != {n: most for n, most in declared.limits.items() if n in part.arguments}:
            raise SourceError(f"the Length of {part.name} needs the same most= as that of {declared.name}")
        part.is_secondary = True
    if stream.finish.limits:
        raise SourceError(f"only an update adds up its pieces, so {stream.finish.name} cannot have a most=")


def declared_context(context: Context) -> Context:
    """Returns the context as the spec's own code knows it, without the guard's words."""
    return Context(context.name, 4 * context.mark_at) if isinstance(context, Stream) else context


def _kinds_of_stream(spec: Spec) -> list[set[Export]]:
    """Groups the functions that may take each other's streams: those that streaming() links by a shared part."""
    kinds: list[set[Export]] = []
    for parts in (set(export.streaming.parts) for export in spec.exports.values() if export.streaming):
        kinds = [kind for kind in kinds if not kind & parts] + [parts.union(*(kind for kind in kinds if kind & parts))]
    users = {export for export in spec.exports.values() if export.streams}
    # Nothing says which kind of stream a function outside streaming() is for, so then all are of one kind.
    return [users] if users.difference(*kinds) else kinds


def guard_streams(spec: Spec) -> None:
    """Turns the contexts of streaming() into streams, and gives each finish a status. It needs the whole spec."""
    exports = spec.exports.values()
    streamings = [export.streaming for export in exports if export.streaming]
    for export in exports:
        if not export.stands_alone and not any(export in each.parts for each in streamings):
            raise SourceError(f"no check could call {export.name}; name it in streaming()", export.where)
    for finish in (each.finish for each in streamings):
        if not finish.returns_status:  # It may be the only call that can report a stream that was not live.
            finish.returns_status = finish.has_added_status = True
    started = (kind for each in streamings for kind in each.start.contexts.values() if isinstance(kind, Creates))
    for context in {kind.context for kind in started}:
        uses = [(e, n, kind) for e in exports for n, kind in e.contexts.items() if kind.context.name == context.name]
        totals = sorted({length for export, _, kind in uses if isinstance(kind, Updates) for length in export.limits})
        stream = Stream(context.name, context.size + 4 + 8 * len(totals), tuple(totals))
        for export, name, kind in uses:
            export.arguments[name] = export.contexts[name] = type(kind)(stream)
    for export in exports:
        if export.returns and (export.streaming or export.streams or export.limits):
            reason = "a stream or a limit can refuse a call, which a returned word cannot show; write it to an Output"
            raise SourceError(reason, export.where)
    for number, parts in enumerate(_kinds_of_stream(spec)):
        for export in parts:
            export.mark = _FIRST_MARK + number * _MARK_STEP
