// A canvas on which to paint, with a pointer or the keyboard, what is to be repainted.

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const BRUSH = 4; // pixels of the image

export function painter(canvas) {
  const mask = document.createElement("canvas");
  const [shown, hidden] = [canvas, mask].map((each) => each.getContext("2d"));
  let image;
  let [x, y] = [0, 0];

  function render() {
    shown.globalAlpha = 1;
    shown.drawImage(image, 0, 0);
    shown.globalAlpha = 0.75;
    shown.drawImage(mask, 0, 0);
    shown.fillStyle = "#e8823a";
    if (canvas.matches(":focus-visible")) shown.fillRect(x, y, BRUSH, BRUSH);
  }

  function paint(...box) {
    hidden.fillStyle = "#b9b7ff"; // light enough to count as white
    hidden.fillRect(...box);
    render();
  }

  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    const scale = canvas.width / canvas.clientWidth;
    [x, y] = [event.offsetX, event.offsetY].map((at) => Math.round(at * scale - BRUSH / 2));
    paint(x, y, BRUSH, BRUSH);
  };
  canvas.onkeydown = (event) => {
    if (event.key !== " " && !(event.key in STEPS)) return;
    event.preventDefault();
    if (event.key === " ") return paint(x, y, BRUSH, BRUSH);
    const [across, down] = STEPS[event.key];
    x = Math.max(0, Math.min(canvas.width - BRUSH, x + across * BRUSH));
    y = Math.max(0, Math.min(canvas.height - BRUSH, y + down * BRUSH));
    render();
  };
  canvas.onfocus = canvas.onblur = render;

  return {
    async show(source) {
      image = Object.assign(new Image(), { src: source });
      await image.decode();
      const size = { width: image.width, height: image.height };
      for (const each of [canvas, mask]) Object.assign(each, size);
      this.lowerHalf();
    },
    clear() {
      hidden.reset();
      render();
    },
    lowerHalf: () => paint(0, Math.floor(mask.height / 2), mask.width, mask.height),
    asBase64: () => mask.toDataURL().split(",")[1],
  };
}
