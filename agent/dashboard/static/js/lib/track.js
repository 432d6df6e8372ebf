const MAX_POINTS = 300;

/** One call as the page knows it: its latest event, and its evidence over time. */
export class Track {
  points = [];

  constructor(event) {
    this.take(event);
  }

  get ended() {
    return this.event.type === "call.ended";
  }

  /** Takes an event, or the API's answer with its `timeline`, in any order. */
  take({ timeline, ...event }) {
    this.heardAt = performance.now();
    if (timeline) {
      const until = timeline.at(-1)?.audio_seconds ?? -1;
      this.points = [...timeline, ...this.points.filter((point) => point.audio_seconds > until)];
    }
    if (event.seq < this.event?.seq) return;
    if (event.seq !== this.event?.seq) {
      const { audio_seconds, llr, accept_at, reject_at, decision } = event;
      this.points = [...thinned(this.points), { audio_seconds, llr, accept_at, reject_at, decision }];
    }
    this.event = event;
  }
}

function thinned(points) {
  if (points.length < MAX_POINTS) return points;
  const spacing = (2 * points.at(-1).audio_seconds) / MAX_POINTS;
  const slot = (point) => `${Math.floor(point.audio_seconds / spacing)} ${point.decision}`;
  return points.filter((point, index) => !index || slot(point) !== slot(points[index - 1]));
}
