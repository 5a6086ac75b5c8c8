from osdc.clients import waiting


def test_the_last_look_is_at_the_deadline(clock):
    assert list(waiting.rounds(10, every=4)) == [0, 4, 8, 10]


def test_no_time_still_gives_one_look(clock):
    assert list(waiting.rounds(0, every=4)) == [0]
    assert clock.pauses == []


def test_pauses_grow_up_to_their_limit(clock):
    assert list(waiting.rounds(12, every=waiting.growing(1, 4))) == [0, 1, 3, 7, 11, 12]


def test_a_wait_ends_with_its_pauses(clock):
    assert list(waiting.rounds(every=[2, 3])) == [0, 2, 5]
