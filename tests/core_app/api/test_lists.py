def test_following_next_gives_every_row_once(world, api):
    world.add_server()
    made = [world.submit().pk for _ in range(5)]
    student = api(world.student)
    page, seen = {"next": "requests/?page_size=2"}, []
    while page["next"]:
        page = student.get(page["next"])
        seen += [row["id"] for row in page["results"]]
    assert seen == made[::-1]


def test_allocations_are_filtered_by_state_node_person_time_and_words(world, api):
    world.add_server("alpha", 1)
    running, queued = world.allocate(title="Ice cores").pk, world.allocate(world.outsider).pk
    admin = api(world.sysadmin)
    assert admin.ids("allocations/", state=["active", "paused"]) == [running]
    assert admin.ids("allocations/", node="alpha", requester="outsider") == [queued]
    assert admin.ids("allocations/", project=world.project.pk) == [running]
    assert admin.ids("allocations/", since="2027-03-02T12:00") == [queued]
    assert admin.ids("allocations/", search="clinical ice") == [running]
    assert "state" in admin.get("allocations/", 400, state="running")


def test_the_decision_log_is_searched_within_what_the_reader_may_see(world, api):
    world.add_server()
    for who in (world.student, world.outsider):
        path = f"requests/{world.submit(who).pk}/reject/"
        api(world.sysadmin).post(path, review_note=f"Too large, {who}.")

    def found(person):
        rows = api(person).get("decisions/", search="LARGE too", act="rejected")["results"]
        return [(row["subject_type"], row["reason"]) for row in rows]

    ours, theirs = ("request", "Too large, student."), ("request", "Too large, outsider.")
    assert found(world.coordinator) == [theirs, ours]
    assert found(world.teammate) == [ours]
    assert found(world.visitor) == []


def test_a_yes_or_no_filter_splits_its_list_and_refuses_any_other_word(world, api):
    world.add_server()
    world.allocate()
    admin = api(world.sysadmin)
    for path, name in [
        ("allocations/", "firm"),
        ("allocations/", "is_trial"),
        ("maintenance/", "ahead"),
        ("nodes/", "in_service"),
        ("warnings/", "acknowledged"),
    ]:
        yes, no = (admin.ids(path, **{name: word}) for word in ("true", "false"))
        assert sorted(yes + no) == sorted(admin.ids(path))
        assert name in admin.get(path, 400, **{name: "no"})
