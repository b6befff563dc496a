"""A project's code-signing key, and signatures made with it: RSA over the hex digits of an MD5, with no wrapper.

A key is its size in bits, then the modulus and the exponent in hex; a private key goes on with its other numbers. A
signature is hex. Each ends with a full stop.

Only a private key needs the cryptography library, which takes 7 MB that a client can do without.
"""

from __future__ import annotations

import hashlib
import re
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

_BITS = 1024
_NUMBER_BYTES = _BITS // 8
_PRIVATE_BYTES = (_NUMBER_BYTES,) * 3 + (_NUMBER_BYTES // 2,) * 5

PrivateKey: TypeAlias = "RSAPrivateKey"


def new_key() -> PrivateKey:
    """Weak by today's measure, but clients take no other size."""
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(65537, _BITS)


def public_text(key: PrivateKey) -> str:
    numbers = key.public_key().public_numbers()
    return f"{_BITS}\n{_as_block(numbers.n.to_bytes(_NUMBER_BYTES) + numbers.e.to_bytes(_NUMBER_BYTES))}"


def private_text(key: PrivateKey) -> str:
    own = key.private_numbers()
    numbers = (own.public_numbers.n, own.public_numbers.e, own.d, own.p, own.q, own.dmp1, own.dmq1, own.iqmp)
    return f"{_BITS}\n{_as_block(b''.join(map(int.to_bytes, numbers, _PRIVATE_BYTES)))}"


def read_private_key(text: str) -> PrivateKey:
    """Raises ValueError, with a clause that follows "the key"."""
    from cryptography.hazmat.primitives.asymmetric import rsa

    data, numbers = _key_bytes(text, sum(_PRIVATE_BYTES)), []
    for size in _PRIVATE_BYTES:
        numbers.append(int.from_bytes(data[:size]))
        data = data[size:]
    n, e, d, p, q, dmp1, dmq1, iqmp = numbers
    try:
        return rsa.RSAPrivateNumbers(p, q, d, dmp1, dmq1, iqmp, rsa.RSAPublicNumbers(e, n)).private_key()
    except ValueError:
        raise ValueError("is not an RSA key") from None


def sign(key: PrivateKey, md5_hex: str) -> str:
    from cryptography.hazmat.primitives.asymmetric import padding, utils

    return _as_block(key.sign(md5_hex.lower().encode(), padding.PKCS1v15(), utils.NoDigestInfo()))


def key_md5(key: str) -> str:
    """What the old key signs, so that clients accept this public key in its place."""
    return hashlib.md5(key.rstrip().encode()).hexdigest()


def is_exact(block: str) -> bool:
    """Whether a key or a signature is laid out as every client can read it."""
    return re.fullmatch(rf"({_BITS}\n)?([0-9a-f]{{64}}\n)+\.\n", block) is not None


def key_problem(key: str) -> str | None:
    """Why it is no key, as a clause that follows "the key"."""
    try:
        _public_key(key)
    except ValueError as error:
        return str(error)
    return None


def verify(key: str, md5_hex: str, signature: str) -> bool:
    """The whole padded block is built and compared, as RFC 8017 says, so nothing in it is parsed."""
    try:
        signed, (modulus, exponent) = int.from_bytes(_hex_block(signature, _NUMBER_BYTES)), _public_key(key)
    except ValueError:
        return False
    block = b"\0\1" + f"\0{md5_hex.lower()}".encode().rjust(_NUMBER_BYTES - 2, b"\xff")
    return signed < modulus and pow(signed, exponent, modulus).to_bytes(_NUMBER_BYTES) == block


def _public_key(key: str) -> tuple[int, int]:
    numbers = _key_bytes(key, 2 * _NUMBER_BYTES)
    modulus, exponent = int.from_bytes(numbers[:_NUMBER_BYTES]), int.from_bytes(numbers[_NUMBER_BYTES:])
    if modulus.bit_length() <= _BITS - 8 or not (modulus & exponent & 1 and 3 <= exponent < modulus):
        raise ValueError("is not an RSA key")
    return modulus, exponent


def _key_bytes(key: str, size: int) -> bytes:
    bits, _, digits = " ".join(key.split()).partition(" ")
    if bits != str(_BITS):
        raise ValueError(f"does not start with its size, {_BITS}")
    return _hex_block(digits, size)


def _as_block(data: bytes) -> str:
    return data.hex("\n", -32) + "\n.\n"


def _hex_block(text: str, size: int) -> bytes:
    try:
        data = bytes.fromhex("".join(text.split()).removesuffix("."))
    except ValueError:
        raise ValueError("is not made of pairs of hex digits") from None
    if len(data) != size:
        raise ValueError(f"has {len(data)} bytes, not {size}")
    return data
