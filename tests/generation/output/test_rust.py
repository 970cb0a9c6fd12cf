"""Programs that use generated crates through Cargo."""

import subprocess

import pytest

import kernloom
from support.firmware import CPU_FLAGS, snippets, status_in_qemu, write, write_firmware
from support.rust import TARGET, cargo_command, cargo_environment, cortex_m_sysroot
from support.tools import require, run

pytestmark = pytest.mark.slow

# Its names are Rust's own, and its description would be a failing test of the documentation.
AWKWARD = '''
    error = Context("error", 4)

    @export("match", returns_status=True, self=Creates(error), type=Input(4), ref=Number(range(1, 3)))
    def make(self, type, ref):
        """```

        compile_error!("a comment ran");

        ```"""
        status = Var(i32(-1), "status")
        for _ in when(ref - 1 < 2):
            self[0] = type.load(u32) + ref
            status.set(0)
        return status

    @export(ctx=Reads(error), Ok=Output("raw", element=u32, unit=2), raw=Length(longest=70))
    def loop(ctx, Ok, raw):
        for i in count(raw):
            Ok[2 * i] = ctx[0]
            Ok[2 * i + 1] = u32(7)

    @export(ctx=Creates(error), small=i8, wide=u64, returns=i64)
    def both(ctx, small, wide):
        ctx[0] = u32(wide >> 32)
        return i64(small) + i64(wide)

    @export(word=u16, returns=u16)
    def twice(word):
        return word + word
'''

# RFC 8891's example, and what must follow from it.
CHECKS = """
use several::{awkward, bubble_sort, magma};

fn check() -> Result<bool, several::Error> {
    let mut key = *b"\\xff\\xee\\xdd\\xcc\\xbb\\xaa\\x99\\x88\\x77\\x66\\x55\\x44\\x33\\x22\\x11\\x00................";
    key[16..].iter_mut().zip(0xf0..=0xff).for_each(|(byte, value)| *byte = value);
    let (ctx, plain) = (magma::init(&key), 0xfedcba9876543210_u64.to_be_bytes());
    let mut block = [0; magma::BLOCK_BYTES];
    magma::ecb_encrypt(&ctx, &mut block, &plain);
    let mut ok = u64::from_be_bytes(block) == 0x4ee901e5c2d8ca3d;
    magma::ecb_decrypt_in_place(&magma::init_decrypt(&key), &mut block);
    ok &= block == plain;

    let (mut tag, mut short, mut stream) = ([0; 8], [0; 3], magma::mac_start(&ctx));
    magma::mac(&ctx, &mut tag, b"in two pieces");
    magma::mac_update(&mut stream, b"in two");
    magma::mac_update(&mut stream, b" pieces");
    magma::mac_finish(stream, &mut short)?;
    magma::mac_verify(&ctx, &tag, b"in two pieces")?;
    ok &= short == tag[..3] && magma::mac_verify(&ctx, &tag, &[]).is_err();
    ok &= magma::mac_finish(magma::mac_start(&ctx), &mut [0; 9]).is_err();
    let () = magma::ctr_finish(magma::ctr_start(&ctx, &[0; 4]));
    magma::try_ctr_finish(magma::ctr_start(&ctx, &[0; 4]))?;
    magma::wipe(&mut key);

    let (mut numbers, mut words) = ([3, -1, 2], [0; 4]);
    bubble_sort::sort(&mut numbers);
    awkward::loop_(&awkward::match_(&[1, 0, 0, 0], 2)?, &mut words);
    ok &= numbers == [-1, 2, 3] && words == [3, 7, 3, 7] && awkward::match_(&[0; 4], 3).is_err() && key == [0; 32];
    let (made, sum) = awkward::both(-2, 5 << 32);
    awkward::loop_(&made, &mut words);
    ok &= sum == (5 << 32) - 2 && words[0] == 5 && awkward::twice(0x8001) == 2;

    ok &= there_and_back(&mut block, &[1; 16], &[2; 16]).is_ok() && block == plain;
    let (mut stream, mut pieces, mut whole) = (ascon::encrypt_start(&[1; 16], &[2; 16]), plain, [0; 16]);
    ascon::encrypt_update_in_place(&mut stream, &mut pieces);
    ok &= ascon::encrypt_finish(stream, &mut tag).is_ok();
    ascon::encrypt(&mut block, &mut whole, &plain, &[], &[1; 16], &[2; 16]);
    ok &= pieces == block && tag == whole[..8];
    block = plain;
    ok &= ascon::decrypt(&mut block, &[0; 16], &plain[..7], &[], &[1; 16], &[2; 16]).is_err() && block == plain;
    ok &= ascon::decrypt(&mut block, &[0; 16], &plain, &[], &[1; 16], &[2; 16]).is_err() && block == [0; 8];
    Ok(ok)
}
"""
ON_THE_HOST = """
fn main() {
    assert_eq!((check(), ascon::selftest(), ascon::USES_ASM), (Ok(true), Ok(()), false));
    for (out, given) in [(8, 16), (16, 8), (9, 9)] {
        let call = || magma::ecb_encrypt(&magma::init(&[0; 32]), &mut vec![0; out], &vec![0; given]);
        assert!(std::panic::catch_unwind(call).is_err());
    }
}
"""
ON_A_CORTEX_M = """
#[no_mangle]
extern "C" fn main() -> i32 {
    !(check() == Ok(true) && ascon::USES_ASM && several::USES_ASM) as i32
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
"""
MIXED_STREAMS = "fn main() { several::magma::ctr_finish(several::magma::mac_start(&several::magma::init(&[0; 32]))) }"


@pytest.mark.thorough
def test_cargo_for_the_host_and_for_a_cortex_m(write_spec, tmp_path):
    """One test, since the two share what takes the time: generating, and building `cc`."""
    folder, checks = tmp_path / "my project", snippets("rust")[0] + CHECKS
    package = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[profile.dev]\ndebug = false\n'
    several = 'several = { package = "kernloom-magma", path = "crypto/several" }\n'
    files = {"kernloom.toml": snippets("toml")[0], "Cargo.toml": package + snippets("toml")[1] + several}
    files |= {"src/bin/host.rs": checks + ON_THE_HOST, "src/bin/mixed.rs": MIXED_STREAMS}
    write(folder, files | {"src/bin/firmware.rs": f"#![no_std]\n#![no_main]\n{checks}{ON_A_CORTEX_M}"})
    host = {"cwd": folder, "env": cargo_environment()}
    kernloom.generate_project(folder / "kernloom.toml", verify=False)
    specs = ["magma", "bubble-sort", write_spec(AWKWARD, "awkward")]
    kernloom.generate(specs, folder / "crypto/several", preset="small", packages="rust", verify=False)

    run(*cargo_command("run", "--bin=host", "--features=ascon/selftest"), **host)
    assert "running 0 tests" in run(*cargo_command("test", "--doc", "--package=kernloom-magma"), **host)
    mixed = subprocess.run(cargo_command("build", "--bin=mixed"), capture_output=True, text=True, **host)
    assert "expected struct `CtrStream`" in mixed.stderr or "expected `CtrStream`" in mixed.stderr

    write_firmware(folder)
    run(require("arm-none-eabi-gcc"), *CPU_FLAGS.split(), "-c", "startup.c", cwd=folder)
    link = f"-Clink-args={CPU_FLAGS} -nostartfiles -Tlink.ld startup.o -lc -lgcc"
    flags = [
        f"--sysroot={cortex_m_sysroot()}",
        "-Clinker=arm-none-eabi-gcc",
        "-Clinker-flavor=gcc",
        link,
        "-Copt-level=1",
    ]
    without_c = cargo_environment(*flags, TARGET_CC="false")
    run(*cargo_command("build", "--bin=firmware", f"--target={TARGET}"), cwd=folder, env=without_c)
    assert status_in_qemu(folder / "target" / TARGET / "debug/firmware") == 0
