"""AES-256 in Galois/Counter Mode (NIST SP 800-38D)."""

from kernloom.spec import *
from specs.aes.gcm import offer_gcm

encrypt = offer_gcm(key_bytes=32)

# Test case 16 of McGrew and Viega's specification.
known_answer(
    encrypt,
    key="feffe9928665731c6d6a8f9467308308" * 2,
    iv="cafebabefacedbaddecaf888",
    ad="feedfacedeadbeeffeedfacedeadbeefabaddad2",
    in_="d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39",
    gives={
        "out": "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
        "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662",
        "tag": "76fc6ece0f4e1768cddf8853bb2d551b",
    },
)
