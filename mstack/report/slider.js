for (const box of document.querySelectorAll(".cap")) {
  const slider = box.querySelector("input");
  const show = () =>
    box.querySelectorAll("output").forEach((stop, place) => {
      stop.hidden = place !== Number(slider.value);
      if (!stop.hidden) slider.setAttribute("aria-valuetext", stop.dataset.alpha);
    });
  slider.addEventListener("input", show);
  show();
}
