// The form that submits a job: its tabs keep what was typed, and its queues follow the namespace.

function offerQueues(queue, namespace) {
  for (const option of queue.querySelectorAll("[data-namespaces]")) {
    option.hidden = option.disabled = !option.dataset.namespaces.split(" ").includes(namespace);
  }
  // A tenant's namespace can use only its own queues.
  const own = queue.querySelector("[data-namespaces]:enabled");
  const chosen = queue.selectedOptions[0];
  if (!chosen || chosen.disabled || (own && chosen.value === "default")) {
    queue.value = (own ?? queue.querySelector("option:enabled"))?.value ?? "";
  }
}

export function startSubmit() {
  const form = document.getElementById("submit-job");
  if (!form) return;
  const { queue, namespace, switch: switcher } = form.elements;
  for (const tab of form.querySelectorAll(".tabs a")) {
    tab.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (tab.hasAttribute("aria-current")) return;
      switcher.formAction = tab.href;
      form.requestSubmit(switcher);
    });
  }
  if (queue?.options) namespace.addEventListener("input", () => offerQueues(queue, namespace.value.trim()));
}
