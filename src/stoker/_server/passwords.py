"""A password's slow hash, which also seals the account's key.

scrypt gives 48 bytes. The first 32 are stored, and prove the password. The last 16 are not: the key is stored XORed
with them. So a look-up can return the key, and yet whoever has only the database must guess the password to get it.
"""

import hashlib
import hmac
import secrets

COST = 1 << 14  # 16 MiB of memory; each record names its own, so this may rise
_PROOF_BYTES, _KEY_BYTES = 32, 16


def seal(password: str, key: str) -> str:
    salt = secrets.token_bytes(16)
    proof, pad = _stretch(password, salt, COST)
    return f"scrypt:{COST}:{salt.hex()}:{proof.hex()}:{_xor(key, pad)}"


def unseal(password: str, record: str) -> str | None:
    """The key, or None if the password is wrong."""
    _, cost, salt, expected, sealed = record.split(":")
    proof, pad = _stretch(password, bytes.fromhex(salt), int(cost))
    return _xor(sealed, pad) if hmac.compare_digest(proof.hex(), expected) else None


def _stretch(password: str, salt: bytes, cost: int) -> tuple[bytes, bytes]:
    both = hashlib.scrypt(password.encode(), salt=salt, n=cost, r=8, p=1, dklen=_PROOF_BYTES + _KEY_BYTES)
    return both[:_PROOF_BYTES], both[_PROOF_BYTES:]


def _xor(digits: str, pad: bytes) -> str:
    return bytes(a ^ b for a, b in zip(bytes.fromhex(digits), pad, strict=True)).hex()
