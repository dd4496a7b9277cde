// Outline icons, each a single path in a 24 by 24 view box.

const CIRCLE_PATH = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";

export const ICON_PATHS = {
  document: "M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5.5l1 3h5l1-3H21",
  chat: "M4 5h16v11H10l-4 4v-4H4zM8 9h8M8 12.5h5",
  ladder: "M3 20h6v-5h6v-5h6V4",
  chart: "M4 4v16h16M9 16v-5M13.5 16V7M18 16v-3",
  people: "M9 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM3 20c0-7 12-7 12 0M16 5.2a3 3 0 0 1 0 5.6M18 15c2 .8 3 2.5 3 5",
  person: "M12 4a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM5 20c0-7.5 14-7.5 14 0",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  back: "M14.5 6l-6 6 6 6",
  forward: "M9.5 6l6 6-6 6",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20",
  send: "M4 4l17 8-17 8 3-8zM7 12h6",
  restart: "M4.5 5v5h5M5 10a7.5 7.5 0 1 1 .3 5",
  play: "M8 5l11 7-11 7z",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2",
  info: `${CIRCLE_PATH}M12 11v5.5M12 7.7v.2`,
  question: `${CIRCLE_PATH}M9.5 9.5c0-3.2 5-3.2 5 0 0 2-2.5 2-2.5 4M12 16.7v.2`,
  done: `${CIRCLE_PATH}M8 12.3l2.8 2.7L16 9.5`,
  clock: `${CIRCLE_PATH}M12 7.5V12l3 2`,
  stop: `${CIRCLE_PATH}M9.5 9.5h5v5h-5z`,
  spark: "M12 3c.8 5.5 3.5 8.2 9 9-5.5.8-8.2 3.5-9 9-.8-5.5-3.5-8.2-9-9 5.5-.8 8.2-3.5 9-9z",
  branch: "M12 21v-8M12 13L6 5M12 13l6-8M5.5 9V4.5H10M18.5 9V4.5H14",
  pen: "M4 20l1-4.5L16 4.5 19.5 8l-11 11zM13.5 7l3.5 3.5",
  list: "M9 6h11M9 12h11M9 18h11M4.5 6h.2M4.5 12h.2M4.5 18h.2",
  key: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM11 13l9-9M16.5 7.5l3 3",
  shield: "M12 3l8 3c0 8-3 12.5-8 15-5-2.5-8-7-8-15zM9 11.5l2.2 2.2L15 10",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  upload: "M12 16V5M7.5 9L12 4.5 16.5 9M5 20h14",
  at: "M12 8.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM15.5 8.5V14c0 3 5.5 2.5 5.5-2a9 9 0 1 0-4 7.5",
  photo: "M4 5h16v14H4zM4 16l5-5 4 4 2.5-2.5L20 17M15.5 9v.2",
  sliders: "M4 7h9M17 7h3M4 17h3M11 17h9M15 5v4M9 15v4",
  bell: "M5 17c2-2 1-12 7-12s5 10 7 12zM10 20h4",
  slash: "M15 4L9 20",
  quote: "M5 7h5v5c0 3-1.5 4.5-4 5M5 7v5h5M14 7h5v5c0 3-1.5 4.5-4 5M14 7v5h5",
} as const;

export type IconName = keyof typeof ICON_PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICON_PATHS[name]} />
    </svg>
  );
}
