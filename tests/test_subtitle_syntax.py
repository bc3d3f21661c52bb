"""Deviations from SubRip and WebVTT syntax that published subtitles have."""

from document_support import translate_text


def test_srt_cues_without_numbers_are_numbered():
    cues = [f"00:00:0{start},000 --> 00:00:0{start},900\nGo.\n\n" for start in (1, 5)]
    assert translate_text("".join(cues), "srt") == f"1\n{cues[0]}2\n{cues[1]}"


def test_vtt_ignores_lines_of_spaces_between_blocks():
    cue = "1\n00:00:01.000 --> 00:00:02.000\nGo.\n"
    expected = translate_text(f"WEBVTT\n\n{cue}", "vtt", str.upper)
    assert "GO." in expected
    assert translate_text(f"WEBVTT\n\n    \n\n  \n{cue}", "vtt", str.upper) == expected
