"""A project's code-signing key, and signatures made with it: RSA over the hex digits of an MD5, with no wrapper.

A key is its size in bits, then the modulus and the exponent in hex. A signature is hex. Each ends with a full stop.
"""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa, utils

_BITS = 1024
_NUMBER_BYTES = _BITS // 8


def key_problem(key: str) -> str | None:
    """Why it is no key, as a clause that follows "the key"."""
    try:
        _public_key(key)
    except ValueError as error:
        return str(error)
    return None


def verify(key: str, md5_hex: str, signature: str) -> bool:
    try:
        signed = _hex_block(signature, _NUMBER_BYTES)
        recovered = _public_key(key).recover_data_from_signature(signed, padding.PKCS1v15(), utils.NoDigestInfo())
    except (ValueError, InvalidSignature):
        return False
    return recovered == md5_hex.lower().encode()


def _public_key(key: str) -> rsa.RSAPublicKey:
    bits, _, digits = " ".join(key.split()).partition(" ")
    if bits != str(_BITS):
        raise ValueError(f"does not start with its size, {_BITS}")
    numbers = _hex_block(digits, 2 * _NUMBER_BYTES)
    modulus, exponent = int.from_bytes(numbers[:_NUMBER_BYTES]), int.from_bytes(numbers[_NUMBER_BYTES:])
    if modulus.bit_length() <= _BITS - 8 or not (modulus & exponent & 1 and 3 <= exponent < modulus):
        raise ValueError("is not an RSA key")
    return rsa.RSAPublicNumbers(exponent, modulus).public_key()


def _hex_block(text: str, size: int) -> bytes:
    try:
        data = bytes.fromhex("".join(text.split()).removesuffix("."))
    except ValueError:
        raise ValueError("is not made of pairs of hex digits") from None
    if len(data) != size:
        raise ValueError(f"has {len(data)} bytes, not {size}")
    return data
