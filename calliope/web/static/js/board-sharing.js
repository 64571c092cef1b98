// Who sees a board, and when it refreshes by itself.

import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { field, select } from "./widgets.js";

const SCHEDULES = new Map([
  ["", "Never"],
  ["0 * * * *", "Every hour"],
  ["0 7 * * *", "Every day at 07:00"],
  ["0 7 * * MON-FRI", "Weekdays at 07:00"],
  ["0 7 * * MON", "Mondays at 07:00"],
  ["0 7 1 * *", "The first of each month at 07:00"],
]);
const OTHER = "other";

export function share(board) {
  const users = h("textarea", { name: "users", rows: 4, value: board.record.shared_with.join("\n") });
  const link = h("input", { readOnly: true, value: location.href, onfocus: () => link.select() });
  return dialog({
    title: "Share",
    content: [
      h(
        "p",
        null,
        "Each reader sees the cards under their own rights, and never your rows. They cannot edit the board.",
      ),
      h("p", null, "They do see each card's SQL or Python, and all of the uploads that it reads."),
      field("Users", users, "The names on their keys, one on each line."),
      field("Link", link, "It opens only for you and for them."),
    ],
    submit: "Save",
    onSubmit: () =>
      board.change({
        shared_with: users.value
          .split(/[\n,;]/)
          .map((name) => name.trim())
          .filter(Boolean),
      }),
  });
}

export function scheduleInWords({ schedule, next_refresh_at }) {
  const look = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" };
  return schedule && next_refresh_at && `Next refresh ${new Date(next_refresh_at).toLocaleString(undefined, look)}`;
}

export function editSchedule(board) {
  const { schedule, timezone } = board.record;
  const line = h("input", { value: schedule ?? "", autocomplete: "off", spellcheck: false });
  const zone = h("input", {
    required: true,
    value: schedule ? timezone : Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const often = select("Refresh", [...SCHEDULES, [OTHER, "As the cron line says"]]);
  line.oninput = () => {
    often.value = SCHEDULES.has(line.value) ? line.value : OTHER;
  };
  often.onchange = () => {
    if (often.value !== OTHER) line.value = often.value;
  };
  line.oninput();
  return dialog({
    title: "Schedule",
    content: [
      field("Refresh", often),
      field("Cron line", line, "Minute, hour, day, month and weekday."),
      field("Time zone", zone, "Such as Europe/Paris."),
    ],
    submit: "Save",
    onSubmit: () => board.change({ schedule: line.value.trim() || null, timezone: zone.value.trim() }),
  });
}
