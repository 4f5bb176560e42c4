// Lists the text that is too small, cut off, or printed over other text, in figures too.
() => {
  for (const image of [...document.images].filter((one) => one.src.startsWith("data:image/svg"))) {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
    const drawing = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    const { width, height } = image.getBoundingClientRect();
    Object.assign(drawing.documentElement.style, { width: `${width}px`, height: `${height}px` });
    image.replaceWith(drawing.documentElement);
  }
  const faults = [], boxes = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim();
    if (!text || parent.closest("style")) continue;
    range.selectNodeContents(node);
    const matrix = parent.getScreenCTM?.(), scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
    const size = parseFloat(getComputedStyle(parent).fontSize) * scale;
    const frames = ["svg", "td, th", ".wide", "html"].map((one) => parent.closest(one));
    for (const box of [...range.getClientRects()].filter((one) => one.width > 0)) {
      if (size < 9) faults.push(`${size} px: ${text}`);
      for (const frame of frames.filter(Boolean)) {
        const edge = frame.getBoundingClientRect();
        const beyond = [edge.left - box.left, box.right - edge.right];
        if (frame.tagName === "svg") beyond.push(edge.top - box.top, box.bottom - edge.bottom);
        if (Math.max(...beyond) > 1) faults.push(`past its ${frame.tagName}: ${text}`);
      }
      // A line's box is taller than its letters.
      const slack = size / 6, { left, right } = box;
      boxes.push({ text, left, right, top: box.top + slack, bottom: box.bottom - slack });
    }
  }
  boxes.sort((one, other) => one.top - other.top);
  boxes.forEach((one, place) => {
    for (let next = place + 1; boxes[next]?.top < one.bottom; next++) {
      const other = boxes[next];
      if (Math.min(one.right, other.right) - Math.max(one.left, other.left) > 1)
        faults.push(`overprinted: ${one.text} | ${other.text}`);
    }
  });
  return { faults: [...new Set(faults)], texts: boxes.length };
}
