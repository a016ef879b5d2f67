"""XLA's foreign function interface through ctypes: the few structures of its C API that a handler reads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p, sizeof
from typing import Any

_METADATA_EXTENSION = 1
_INTERNAL_ERROR = 13
_API_VERSION = 0, 1  # the oldest that has all of this


def _structure(name: str, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": [("struct_size", c_size_t), *fields.items()]})


_Version = _structure("Version", extension=c_void_p, major=c_int, minor=c_int)
_Metadata = _structure("Metadata", version=_Version, traits=c_uint32)
_Extension = _structure("Extension", type=c_int, next=c_void_p, metadata=POINTER(_Metadata))
_Buffer = _structure("Buffer", extension=c_void_p, dtype=c_int, data=c_size_t)
_Buffers = _structure("Buffers", extension=c_void_p, size=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_NewError = _structure("NewError", extension=c_void_p, message=c_char_p, code=c_int)
_StreamQuery = _structure("StreamQuery", extension=c_void_p, context=c_void_p, stream=c_size_t)
_Api = _structure(
    "Api",
    extension=c_void_p,
    version=_Version,
    internal=c_void_p,
    new_error=ctypes.PYFUNCTYPE(c_void_p, POINTER(_NewError)),
    error_message=c_void_p,
    destroy_error=c_void_p,
    register_handler=c_void_p,
    get_stream=ctypes.PYFUNCTYPE(c_void_p, POINTER(_StreamQuery)),
)
_CallFrame = _structure(
    "CallFrame",
    extension=POINTER(_Extension),
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
)
_Handler = CFUNCTYPE(c_void_p, POINTER(_CallFrame))


def handler(launch: Callable[[list[int], int | None], None], has_stream: bool) -> Any:
    """A C function, which its caller must keep alive. `launch` gets the arguments' and results' addresses."""

    def handle(pointer: Any) -> int | None:
        frame = pointer[0]
        if frame.extension and frame.extension[0].type == _METADATA_EXTENSION:
            version = frame.extension[0].metadata[0].version
            version.major, version.minor = _API_VERSION
            return None
        try:
            stream = None
            if has_stream:
                query = _StreamQuery(sizeof(_StreamQuery), None, frame.context)
                if refusal := frame.api[0].get_stream(byref(query)):
                    return int(refusal)
                stream = query.stream
            arguments, results = frame.arguments, frame.results
            buffers = arguments.items[: arguments.size] + results.items[: results.size]
            launch([buffer[0].data for buffer in buffers], stream)
        except BaseException as error:  # ctypes would only print it, and XLA would go on with unwritten results.
            message = f"batchgemm: {type(error).__name__}: {error}".encode()
            return int(frame.api[0].new_error(byref(_NewError(sizeof(_NewError), None, message, _INTERNAL_ERROR))))
        return None

    return _Handler(handle)
