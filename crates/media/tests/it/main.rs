//! Files as people have them, and files that are damaged or hostile.

use folkmoot_core::media::Extent;
use folkmoot_media::{MAX_BYTES, media_type, pdf_text, read};
use folkmoot_testkit::samples::{pdf, png};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const GIF: &[u8] = b"GIF89a\x03\0\x02\0\0\0\0,\0\0\0\0\x03\0\x02\0\0\x02\x02D\x01\0;";
const JPEG: &[u8] =
    b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0\xff\xda\0\x02\x55\xff\xd9";
const WEBP: &[u8] = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0";

fn refusal(bytes: &[u8]) -> String {
    read("scan.bin", bytes).unwrap_err().to_string()
}

#[test]
fn each_type_is_known_by_its_content_and_measured() {
    let png = png(3, 2, 9);
    for (bytes, kind) in [(&png[..], "png"), (GIF, "gif"), (JPEG, "jpeg"), (WEBP, "webp")] {
        let media = read("named.pdf", bytes).unwrap();
        assert_eq!(media.media_type(), format!("image/{kind}"));
        assert_eq!(media.extent(), Extent::Pixels { width: 3, height: 2 }, "{kind}");
        assert_eq!(media.bytes().unwrap(), bytes);
        let cut = refusal(&bytes[..bytes.len() - 2]);
        assert!(cut.starts_with("scan.bin is damaged"), "{cut}");
    }
    let file = pdf(&["Refunds take a week.", "Shipping is free."]);
    assert!(matches!(
        read("a", &file).unwrap().extent(),
        Extent::Pages { pages: 2, text_bytes: 37.. }
    ));
    assert_eq!(pdf_text("a", &file).unwrap()[1].trim(), "Shipping is free.");
    assert_eq!(media_type(b"GIFs are a kind of image."), None);
}

#[test]
fn what_no_model_could_use_is_refused_by_name() {
    let whole = pdf(&["a"]);
    let locked = String::from_utf8(whole.clone()).unwrap().replace(
        "/Root 1 0 R",
        &format!(
            "/Root 1 0 R/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({0})/U({0})>>",
            "x".repeat(32)
        ),
    );
    for (bytes, problem) in [
        (b"PK\x03\x04 a Word file".to_vec(), "is no PNG, JPEG, WebP, GIF or PDF"),
        (png(20_001, 1, 0), "it has 20,001 by 1 pixels"),
        ([png(1, 1, 0), vec![0; MAX_BYTES]].concat(), "is over the limit of 20 MiB"),
        (whole[..whole.len() / 2].to_vec(), "is damaged (it is cut short)"),
        (locked.into_bytes(), "is encrypted"),
        (pdf(&["a"; 1_001]), "has over 1,000 pages"),
    ] {
        let refusal = refusal(&bytes);
        assert!(refusal.starts_with("scan.bin ") && refusal.contains(problem), "{refusal}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_file_is_measured_or_refused_by_name(
        which in 0..5_usize,
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        let mut bytes = [&png(9, 9, 1), GIF, JPEG, WEBP, &pdf(&["a", "b"])][which].to_vec();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        match read("scan.bin", &bytes) {
            Ok(media) => prop_assert_eq!(media.size(), bytes.len() as u64),
            Err(error) => prop_assert!(error.to_string().starts_with("scan.bin ")),
        }
    }
}
