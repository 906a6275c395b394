// DOM construction. Strings become only text nodes, so a series name cannot inject markup.

export const getElement = (id) => document.getElementById(id);

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** Create an element, in the hyperscript convention: `tag` may carry classes, as in "span.badge.success". */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value != null && value !== false) setAttribute(element, key, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

/** Replace the children of the element `id`. Unchanged nodes are reused, so focus, selection and clicks survive. */
export function setChildren(id, ...children) {
  patchChildren(getElement(id), h("div", null, children));
}

function setAttribute(element, key, value) {
  if (key === "style")
    element.style.cssText = value; // the content security policy forbids the attribute
  else element.setAttribute(key, value);
}

function patchChildren(target, source) {
  const children = [...source.childNodes];
  while (target.childNodes.length > children.length) target.lastChild.remove();
  children.forEach((child, index) => {
    const existing = target.childNodes[index];
    if (!existing) target.append(child);
    else if (existing.isEqualNode(child)) return;
    else if (existing.nodeName !== child.nodeName || child.nodeType === Node.TEXT_NODE) existing.replaceWith(child);
    else {
      for (const key of existing.getAttributeNames()) if (!child.hasAttribute(key)) existing.removeAttribute(key);
      for (const { name, value } of child.attributes) setAttribute(existing, name, value);
      patchChildren(existing, child);
    }
  });
}
